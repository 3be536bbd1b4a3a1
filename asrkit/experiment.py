"""The layout of an experiment directory."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import FeatureConfig, UnitKind, load_config
from asrkit.errors import AsrkitError
from asrkit.stage_record import RECORD_NAME, read_record

STANDARD_SETS = ("train", "dev", "test")
# Where stage records can be, in the order that the stages run.
STAGE_PATTERNS = "data/* lang features/*/* models/* lm/* decode/*/*/* decode/*/*/*/* align/*/* report".split()

SYMBOLS_TABLE = "symbols"  # the toy task's input, where other sets have wav.scp

METRICS_FILE, SNAPSHOTS, DEV_UTTERANCES = "metrics.jsonl", "snapshots", "dev_utterances"  # in a model's directory
ARPA_FILE = "lm.arpa"  # in a language model's
CORPUS_LM = "corpus"  # the name of one that came with the corpus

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

    @property
    def unit_kind(self) -> UnitKind:
        kind = load_config(str(self.directory / "config.yaml")).units.kind
        assert kind != "auto"  # training settles it
        return kind


class Experiment:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.lang = self.root / "lang"
        self.report_page, self.report_plots = self.root / "report.html", self.root / "report"
        self.corpus = self.root / "corpus"  # where the demo's audio is unpacked

    def data(self, set_name: str) -> Path:
        return self.root / "data" / checked_name(set_name, "set")

    def features(self, config: FeatureConfig, set_name: str) -> Path:
        return self.root / "features" / feature_kind(config) / set_name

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

    def require_sets(self) -> list[str]:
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
        """`wanted` is a model's name, a model or experiment directory, or None for the one trained last."""
        models = {directory.name: directory for directory in self.models()}
        if wanted is None:
            directory = latest(list(models.values()))
        elif wanted in models:
            directory = models[wanted]
        elif (Path(wanted) / "model.safetensors").is_file() and (Path(wanted) / RECORD_NAME).is_file():
            directory = Path(wanted).resolve()
        else:
            directory = latest(Experiment(Path(wanted)).models())
        if directory is None:
            what = (
                "no finished model"
                if wanted is None
                else f"no finished model {wanted}, nor is that a model's directory"
            )
            remedy = f"its models are {', '.join(models)}" if models else "run `asrkit train` first"
            raise AsrkitError(f"{self.root} has {what}; {remedy}")
        if directory in models.values():
            return ModelLocation(directory.name, directory)
        # The hash keeps apart two outside models with one name.
        suffix = hashlib.sha256(bytes(directory)).hexdigest()[:8]
        return ModelLocation(f"{re.sub(r'[^A-Za-z0-9_]', '_', directory.name)}-{suffix}", directory)
