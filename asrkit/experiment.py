"""The layout of an experiment directory."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import FeatureConfig, stored_config
from asrkit.errors import AsrkitError
from asrkit.models.pretrained.files import PublishedFiles, find_published
from asrkit.stage_record import RECORD_NAME, ReadOnlyError, locked, read_record
lazy from asrkit.models.pretrained.vocabulary import read_units
lazy from asrkit.text.units import Units

STANDARD_SETS = ("train", "dev", "test")
# Where stage records can be, in the order that the stages run.
STAGE_PATTERNS = "data/* lang features/*/* models/* lm/* decode/*/*/* decode/*/*/*/* align/*/* report".split()

SYMBOLS_TABLE = "symbols"  # the toy task's input, where other sets have wav.scp
DROPPED_TEXT = "dropped_text"  # the transcripts of the utterances that `prep` left out of a set

METRICS_FILE, SNAPSHOTS, DEV_UTTERANCES = "metrics.jsonl", "snapshots", "dev_utterances"  # in a model's directory
ARPA_FILE = "lm.arpa"  # in a language model's
CORPUS_LM = "corpus"  # the name of one that came with the corpus

_PREPARING = ".preparing"  # marks a `prep` under way; with --set, a dash and the name follow
_is_preparing = ContextVar("is_preparing", default=False)
_SAFE_NAME = re.compile(r"\w[\w.+=@-]{0,99}")


def checked_name(name: str, what: str) -> str:
    """Names become directories, so none may lead out of the experiment."""
    if not _SAFE_NAME.fullmatch(name):
        raise AsrkitError(f"{name!r} cannot name a {what}; use letters, digits, '.', '_' and '-'")
    return name


def finished(directory: Path, pattern: str = "*") -> list[Path]:
    records = sorted(directory.glob(f"{pattern}/{RECORD_NAME}"))
    return [path.parent for path in records if not any(p.startswith(".") for p in path.relative_to(directory).parts)]


def latest(directories: list[Path]) -> Path | None:
    return max(directories, key=lambda directory: read_record(directory).requested, default=None)


def feature_kind(config: FeatureConfig) -> str:
    """A name for each choice of the settings that change the stored values."""
    names = {"fbank": f"fbank{config.mel_bins}", "mfcc": f"mfcc{config.cepstra}of{config.mel_bins}"}
    parts = [names.get(config.kind, config.kind)]
    parts += ["energy"] * config.has_energy + [f"deltas{config.deltas}"] * (config.deltas > 0)
    return "-".join(parts + [f"{config.sample_rate}hz"] * (config.sample_rate != 16000))


@dataclass(frozen=True)
class ModelLocation:
    name: str  # in decode/ and align/
    directory: Path
    published: PublishedFiles | None = None  # None for a model trained here

    @property
    def shown(self) -> str:
        return self.published.name if self.published else str(self.directory)

    @property
    def units(self) -> Units:
        if self.published:
            return read_units(self.published)
        kind = stored_config(self.directory).units.kind
        assert kind != "auto"  # training settles it
        return Units.load(self.directory, kind)

    @property
    def files(self) -> list[Path]:
        """Those that its results follow from."""
        if self.published:
            return self.published.identifying
        return [self.directory / name for name in ("model.safetensors", "config.yaml", "tokens.txt")]

    @property
    def experiment(self) -> Experiment | None:
        return Experiment(self.directory.parents[1]) if self.directory.parent.name == "models" else None


def _outside_name(directory: Path, language: str | None = None) -> str:
    """The hash keeps apart two outside models with one name."""
    suffix = hashlib.sha256(bytes(directory) + (language or "").encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', directory.name)}-{suffix}"


def _locate(wanted: str) -> ModelLocation | None:
    directory: Path | None = Path(os.path.expanduser(wanted)).resolve()  # noqa: PTH111 (Path's raises with no home)
    if directory and not ((directory / "model.safetensors").is_file() and (directory / RECORD_NAME).is_file()):
        directory = latest(Experiment(directory).models())
    if directory:
        return ModelLocation(_outside_name(directory), directory)
    if not (files := find_published(wanted)):
        return None
    name = re.sub(r"[/:]", "--", wanted) if files.is_from_hub else _outside_name(files.directory, files.language)
    return ModelLocation(name, files.directory, files)


def find_model(wanted: str) -> ModelLocation:
    """`wanted` is a model or experiment directory, or a Hugging Face id."""
    if not (location := _locate(wanted)):
        raise AsrkitError(
            f"{wanted} is neither a directory with a finished model nor a Hugging Face id, as in owner/name"
        )
    return location


def find_lm(wanted: str, experiment: Experiment | None) -> Path:
    """`wanted` is an ARPA file, its directory, or the name of one in the experiment."""
    own = {directory.name: directory for directory in finished(experiment.root, "lm/*")} if experiment else {}
    path = own.get(wanted, Path(wanted)).resolve()
    path = path / ARPA_FILE if path.is_dir() else path
    if not path.is_file():
        remedy = f"its own are {', '.join(own)}" if own else "`asrkit lm` makes one"
        lack = f"neither a file nor a language model of {experiment.root}" if experiment else "not a file"
        raise AsrkitError(f"{wanted} is {lack}; {remedy}")
    return path


class Experiment:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.lang = self.root / "lang"
        self.lexicon_file = self.lang / "lexicon.txt"
        self.report_page, self.report_plots = self.root / "report.html", self.root / "report"
        self.corpus = self.root / "corpus"  # where the demo's audio is unpacked
        self.command_output = self.root / "command_output"  # the audio that a wav.scp's commands printed
        self._has_waited_for_prep = False

    def data(self, set_name: str) -> Path:
        return self.root / "data" / checked_name(set_name, "set")

    def features(self, kind: str, set_name: str) -> Path:
        return self.root / "features" / kind / set_name

    def model(self, name: str) -> Path:
        return self.root / "models" / checked_name(name, "model")

    def language_model(self, name: str) -> Path:
        return self.root / "lm" / checked_name(name, "language model")

    def decodes(self, model: str, set_name: str) -> Path:
        return self.root / "decode" / model / set_name

    def alignment(self, model: str, set_name: str) -> Path:
        return self.root / "align" / model / set_name

    def sets(self) -> list[str]:
        names = [directory.name for directory in finished(self.root / "data")]
        return [name for name in STANDARD_SETS if name in names] + [n for n in names if n not in STANDARD_SETS]

    def holds_symbols(self, set_name: str) -> bool:
        return (self.data(set_name) / SYMBOLS_TABLE).exists()

    def default_preset(self) -> str | None:
        return "toy" if self.holds_symbols("train") else None

    @contextmanager
    def preparing(self, set_name: str | None) -> Iterator[None]:
        """`prep` writes several directories, and a new train beside an old test could share its speakers."""
        mark = self.root / (_PREPARING if set_name is None else f"{_PREPARING}-{checked_name(set_name, 'set')}")
        with locked(self.root / "data"):
            mark.touch()
            token = _is_preparing.set(True)
            try:
                yield
            finally:
                _is_preparing.reset(token)
            mark.unlink()

    def unfinished_preps(self) -> list[str]:
        """The command of each that is under way or was stopped."""
        names = [mark.name[len(_PREPARING) + 1 :] for mark in sorted(self.root.glob(f"{_PREPARING}*"))]
        return [f"`asrkit prep --set {name}`" if name else "`asrkit prep`" for name in names]

    def _wait_for_prep(self) -> None:
        if not (self._has_waited_for_prep or _is_preparing.get()) and self.unfinished_preps():
            with suppress(ReadOnlyError), locked(self.root / "data"):
                pass
            if stopped := self.unfinished_preps():
                raise AsrkitError(
                    f"{stopped[0]} did not finish in {self.root}, so its sets may not agree; run it again"
                )
        self._has_waited_for_prep = True

    def require_sets(self) -> list[str]:
        self._wait_for_prep()
        if not (names := self.sets()):
            raise AsrkitError(f"{self.root} holds no prepared data; run `asrkit prep` first")
        return names

    def held_out_set(self) -> str:
        """test, or else dev, or else whichever set comes last."""
        names = self.require_sets()
        return next((name for name in ("test", "dev") if name in names), names[-1])

    def models(self) -> list[Path]:
        return finished(self.root / "models")

    def find_model(self, wanted: str | None) -> ModelLocation:
        """`wanted` is a model's name, anything that `find_model` takes, or None for the one trained last."""
        models = {directory.name: directory for directory in self.models()}
        directory = latest(list(models.values())) if wanted is None else models.get(wanted)
        outside = None if wanted is None or directory else _locate(wanted)
        if outside and (directory := outside.directory) not in models.values():
            return outside
        if directory is None:
            what = "no finished model"
            what += "" if wanted is None else f" {wanted}, nor is that a model's directory or a Hugging Face id"
            remedy = f"its models are {', '.join(models)}" if models else "run `asrkit train` first, or give --model"
            raise AsrkitError(f"{self.root} has {what}; {remedy}")
        return ModelLocation(directory.name, directory)
