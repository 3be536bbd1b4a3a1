"""What the stages share: reading prepared sets, and skipping work that is up to date."""

import re
import shutil
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from asrkit.console import inform, warn
from asrkit.errors import AsrkitError, name_some, name_with_reasons
from asrkit.experiment import DEV_UTTERANCES, DROPPED_TEXT, SYMBOLS_TABLE, Experiment, ModelLocation
from asrkit.formats.lines import read_lines
from asrkit.formats.tables import read_phone_map, read_speakers, read_table, read_transcripts
from asrkit.records import Lexicon, PhoneMap, Summary, Transcripts, Utterance
from asrkit.shards import Shard
from asrkit.stage_record import RECORD_NAME, StageRecord, locked, new_record, read_record, replacing, write_record
from asrkit.stages.fingerprints import Digests
from asrkit.stages.sharding import Merge, is_current, produce_shard, shards_directory
from asrkit.text.alphabet import case_of
from asrkit.text.inventory import NO_NOISE, Inventory, NoiseMarkers
from asrkit.text.lexicon import pronounce, read_lexicon
lazy from asrkit.corpora.kaldi import read_data_directory

UNFINISHED_RECORD = "unfinished.json"  # what a model in training was started with
DROPPED_PHONES = "dropped_phones"  # beside DROPPED_TEXT, where the corpus has phones of its own
_UNITS_FILE, _NOISE_FILE = "lang/units.txt", "lang/noise.txt"


@dataclass(frozen=True)
class StageResult:
    output: Path
    summary: Summary
    skipped: bool  # whether it was up to date already


def up_to_date(directory: Path, wanted: StageRecord) -> StageResult | None:
    """The earlier result, if it was finished with these settings and inputs. It then counts as the latest."""
    if not is_current(directory, wanted):
        return None
    write_record(directory, found := read_record(directory))
    return StageResult(directory, found.summary, skipped=True)


def produce(
    directory: Path, wanted: StageRecord, fill: Callable[[Path], Summary], sharing: tuple[Shard, Merge] | None = None
) -> StageResult:
    """Have `fill` write the directory anew, or its shard, unless the fingerprint still matches."""
    if sharing:
        output, skipped = produce_shard(directory, wanted, sharing[0], fill, sharing[1])
        if output != directory:
            return StageResult(output, {"shard": str(sharing[0])}, skipped)
        record = read_record(output)
        if skipped and sharing[0].number == 1 and record.stage != "features":  # one job marks it as the latest
            write_record(output, record)
        return StageResult(output, record.summary, skipped)
    with locked(directory):
        if result := up_to_date(directory, wanted):
            return result
        with replacing(directory, wanted) as partial:
            wanted.summary = fill(partial)
        shutil.rmtree(shards_directory(directory), ignore_errors=True)
    return StageResult(directory, wanted.summary, skipped=False)


def _entries(path: Path) -> list[str]:
    """One a line, in a file that need not exist."""
    return [line for _, line in read_lines(path)] if path.exists() else []


def _optional_inputs(stage: str, settings: dict[str, Any], inputs: Collection[str]) -> list[str]:
    """Files that a stage follows from if they exist. A record lists only those that do."""
    texts = [key for key in inputs if re.fullmatch("data/[^/]+/(text|phones)", key)] if stage != "prep" else []
    optional = [_NOISE_FILE] * any(key.endswith("text") for key in texts)
    if stage == "score" and "metric" in settings:
        optional += [re.sub("text$", DROPPED_TEXT, re.sub("phones$", DROPPED_PHONES, key)) for key in texts]
    learns_characters = stage == "train" and settings["units"]["kind"] == "characters"
    return optional + [_UNITS_FILE] * (learns_characters or (stage == "score" and settings.get("metric") == "cer"))


class _StageDigests(Digests):
    def new_inputs(self, stage: str, settings: dict[str, Any], inputs: Collection[str]) -> list[str]:
        optional = _optional_inputs(stage, settings, inputs)
        return [key for key in optional if key not in inputs and (self.root / key).exists()]

    def changed_inputs(self, record: StageRecord) -> list[str]:
        return super().changed_inputs(record) + self.new_inputs(record.stage, record.settings, record.inputs)


class Workspace(Experiment):
    """An experiment as one command sees it. With a shard, that command is one of several, and takes no lock."""

    def __init__(self, root: Path, shard: Shard | None = None) -> None:
        super().__init__(root)
        self.shard = shard
        self.digests = _StageDigests(self.root)
        self.phones_file = self.lang / "phones.txt"
        self.phone_map_file = self.lang / "phone_map"
        self.units_file, self.noise_file = self.root / _UNITS_FILE, self.root / _NOISE_FILE

    def record(self, stage: str, settings: dict[str, Any], inputs: Iterable[Path]) -> StageRecord:
        given = self.digests.inputs(inputs)
        optional = (self.root / key for key in self.digests.new_inputs(stage, settings, given))
        return new_record(stage, settings, given | self.digests.inputs(optional))

    def sharing(self, merge: Merge) -> tuple[Shard, Merge] | None:
        return (self.shard, merge) if self.shard else None

    def require_fresh(self, directory: Path) -> None:
        if changed := self.digests.changed_inputs(record := read_record(directory)):
            remedy = f"run `asrkit {record.stage}` again"
            raise AsrkitError(f"{directory} is stale, since {name_some(changed)} changed; {remedy}")

    def prepared(self, set_name: str) -> Path:
        if set_name not in (names := self.require_sets()):
            raise AsrkitError(f"{self.root} has no set {set_name!r}; its sets are {', '.join(names)}")
        return self.data(set_name)

    def utterances(self, set_name: str) -> list[Utterance]:
        directory = self.prepared(set_name)
        if self.holds_symbols(set_name):
            text = read_transcripts(directory / "text")
            return [Utterance(key, key, directory / SYMBOLS_TABLE, words) for key, words in sorted(text.items())]
        return read_data_directory(directory, [self.root])

    def durations(self, set_name: str) -> dict[str, float]:
        """In seconds, as `prep` found them."""
        path = self.prepared(set_name) / "utt2dur"
        return {key: float(seconds) for key, seconds in read_table(path).items()} if path.exists() else {}

    def speakers(self, set_name: str) -> dict[str, str]:
        return read_speakers(self.prepared(set_name) / "utt2spk")

    def notes(self, set_name: str) -> list[str]:
        return list(read_record(self.prepared(set_name)).settings["notes"])

    @cached_property
    def lexicon(self) -> Lexicon:
        return read_lexicon(self.lexicon_file) if self.lexicon_file.exists() else {}

    @cached_property
    def phone_map(self) -> PhoneMap:
        return read_phone_map(self.phone_map_file) if self.phone_map_file.exists() else {}

    @cached_property
    def phone_inventory(self) -> list[str]:
        return _entries(self.phones_file)

    @cached_property
    def unit_inventory(self) -> list[str]:
        return _entries(self.units_file)

    @cached_property
    def noise_markers(self) -> list[str]:
        return _entries(self.noise_file)

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.unit_inventory)

    @cached_property
    def noise(self) -> NoiseMarkers:
        return NoiseMarkers(self.noise_markers)

    def scored_noise(self, set_name: str, as_phones: bool) -> NoiseMarkers:
        """The markers that `transcripts` removes. A corpus's own phones are kept whole."""
        return NO_NOISE if as_phones and self.has_phones(set_name) else self.noise

    def has_phones(self, set_name: str) -> bool:
        return (self.prepared(set_name) / "phones").exists()

    def audio_files(self, set_name: str) -> list[Path]:
        """The files that a set's features follow from."""
        names = [SYMBOLS_TABLE] if self.holds_symbols(set_name) else ["wav.scp", "segments", "utt2spk"]
        return [self.prepared(set_name) / name for name in names]

    def reference_times(self, set_name: str, of_phones: bool) -> Path:
        """It exists only where the corpus has them."""
        return self.data(set_name) / ("phones.ctm" if of_phones else "words.ctm")

    def transcript_files(self, set_name: str, as_phones: bool) -> list[Path]:
        """The files that `transcripts` follows from, but for the noise markers, which `record` adds."""
        directory = self.prepared(set_name)
        if not as_phones:
            return [directory / "text"]
        return [directory / "phones"] + ([] if self.has_phones(set_name) else [directory / "text", self.lexicon_file])

    def transcripts(self, set_name: str, as_phones: bool) -> tuple[Transcripts, dict[str, str]]:
        """Words without noise markers, or phones, and why any utterance has none. Phones are the corpus's own, or
        else the lexicon's."""
        return self._transcripts(set_name, as_phones, "text", "phones")

    def dropped_transcripts(self, set_name: str, as_phones: bool) -> tuple[Transcripts, dict[str, str]]:
        """The same for the utterances that `prep` left out of the set."""
        is_any = (self.prepared(set_name) / DROPPED_TEXT).exists()
        return self._transcripts(set_name, as_phones, DROPPED_TEXT, DROPPED_PHONES) if is_any else ({}, {})

    def _transcripts(
        self, set_name: str, as_phones: bool, text_name: str, phones_name: str
    ) -> tuple[Transcripts, dict[str, str]]:
        directory = self.prepared(set_name)
        if as_phones and (directory / phones_name).exists():
            return read_transcripts(directory / phones_name), {}
        text = {key: self.noise.removed_from(words) for key, words in read_transcripts(directory / text_name).items()}
        if not as_phones:
            return text, {}
        if not self.lexicon:
            lack = f"{set_name} has no phone transcripts" + f" for its {text_name}" * (text_name != "text")
            raise AsrkitError(f"{lack} and there is no lexicon; give `prep` --lexicon")
        transcripts, unusable = {}, {}
        for key, words in text.items():
            pronunciations = [pronounce(word, self.lexicon) for word in words]
            if unknown := [word for word, phones in zip(words, pronunciations, strict=True) if not phones]:
                unusable[key] = f"not in the lexicon: {' '.join(unknown)}"
            else:
                transcripts[key] = [phone for phones in pronunciations for phone in phones]
        return transcripts, unusable

    def corpus_case(self) -> Callable[[str], str]:
        """What puts a word in the transcripts' case, if they have only one."""
        transcripts = self.transcripts(self.sets()[0], as_phones=False)[0]
        return case_of("".join(word for words in transcripts.values() for word in words))

    def utterances_set_aside(self, model: Path) -> list[str]:
        """Those of train that stood in for a dev set when the model was trained."""
        return _entries(model / DEV_UTTERANCES)

    def unfinished_models(self) -> list[Path]:
        started = sorted(self.root.glob(f"models/[!.]*/{UNFINISHED_RECORD}"))
        return [path.parent for path in started if not path.with_name(RECORD_NAME).exists()]

    def open_model(self, wanted: str | None) -> ModelLocation:
        """Find the model, say which it is, and warn if its training data has changed since."""
        model = self.find_model(wanted)
        inform(f"Using the model {model.shown}.")
        if model.directory in self.models() and (changed := self.digests.changed_inputs(read_record(model.directory))):
            warn(f"the model {model.name} is stale: since it was trained, {name_some(changed)} changed")
        return model


def warn_left_out(reasons: dict[str, str], what: str) -> None:
    if reasons:
        warn(f"left {len(reasons)} utterances out of {what}: {name_with_reasons(reasons)}")
