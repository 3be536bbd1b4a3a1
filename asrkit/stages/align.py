"""`align`: find the times of a set's words and phones."""

from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from asrkit.console import warn
from asrkit.devices import choose_device
from asrkit.errors import AsrkitError, name_some
from asrkit.features.store import Matrix
from asrkit.formats.ctm import read_ctm, write_ctm
from asrkit.formats.tables import write_table
from asrkit.formats.textgrid import write_textgrid
from asrkit.models.opening import open_model
from asrkit.recognition.timing import align_tokens, word_times
from asrkit.records import Interval, Summary, Utterance
from asrkit.stages.inference import scored_set
from asrkit.stages.workspace import StageResult, Workspace, produce, warn_left_out
from asrkit.text.lexicon import pronounce
from asrkit.text.units import SILENT_TOKENS, SpeltWord, Units


class _Transcript(NamedTuple):
    tokens: list[str]
    words: list[SpeltWord]


def words_over_phones(words: list[Interval], phones: list[Interval]) -> list[SpeltWord]:
    """Which phones make each word, read off a corpus's reference times. The times themselves are not used.

    TIMIT gives a sound that two words share to both; here the earlier keeps it, unless that leaves the later none.
    """
    spelt: list[SpeltWord] = []
    for word in words:
        free = spelt[-1].last + 1 if spelt else 0
        inside = [i for i in range(free, len(phones)) if word.start <= (phones[i].start + phones[i].end) / 2 < word.end]
        if inside:
            spelt.append(SpeltWord(word.label, inside[0], inside[-1]))
        elif spelt and spelt[-1].last > spelt[-1].first:
            spelt[-1] = spelt[-1]._replace(last=free - 2)
            spelt.append(SpeltWord(word.label, free - 1, free - 1))
        elif free < len(phones):
            spelt.append(SpeltWord(word.label, free, free))
    return spelt


def _transcripts(
    workspace: Workspace, set_name: str, utterances: dict[str, Utterance], units: Units
) -> tuple[dict[str, _Transcript], dict[str, str]]:
    """What to align, and why any utterance has nothing."""
    spoken, unusable = workspace.transcripts(set_name, units.kind == "phones")
    word_references, phone_references = (
        read_ctm(path) if path.exists() and units.kind == "phones" else {}
        for path in _reference_files(workspace, set_name)
    )
    transcripts = {}
    for key, symbols in spoken.items():
        tokens, words = units.spell(symbols), utterances[key].words
        if units.kind != "phones" or words == tokens:
            spelt = [spelling._replace(text=word) for word, spelling in zip(words, units.group(tokens), strict=True)]
        elif not workspace.has_phones(set_name):
            ends = list(accumulate((len(pronounce(word, workspace.lexicon)) for word in words), initial=0))
            spelt = [SpeltWord(word, ends[index], ends[index + 1] - 1) for index, word in enumerate(words)]
        elif len(phone_references.get(key, ())) == len(tokens):
            spelt = words_over_phones(word_references.get(key, []), phone_references.get(key, []))
        else:
            spelt = []
        transcripts[key] = _Transcript(tokens, spelt)
    if wordless := [
        key for key, transcript in transcripts.items() if len(transcript.words) < len(utterances[key].words)
    ]:
        warn(f"nothing says which phones make each word, so word times are missing in: {name_some(wordless)}")
    if unknown := sorted({token for item in transcripts.values() for token in item.tokens} - units.ids.keys()):
        warn(f"the model lacks these units, so each matches any sound: {name_some(unknown)}")
    return transcripts, unusable


def _reference_files(workspace: Workspace, set_name: str) -> list[Path]:
    return [workspace.reference_times(set_name, of_phones) for of_phones in (False, True)]


def _textgrid_name(utterance: str) -> str:
    """An id may hold `/` or `..`, which must not lead out of the directory."""
    return "".join(c if c.isalnum() or not c.isascii() else quote(c, safe="") for c in utterance) + ".TextGrid"


def align(root: Path, set_name: str, wanted_model: str | None = None, device_name: str = "auto") -> StageResult:
    workspace, device = Workspace(root), choose_device(device_name)
    inputs = [*workspace.audio_files(set_name), workspace.data(set_name) / "text"]
    location = workspace.open_model(wanted_model)
    if location.units.kind == "phones":
        inputs += workspace.transcript_files(set_name, as_phones=True) + _reference_files(workspace, set_name)

    def fill(directory: Path) -> Summary:
        model = open_model(location.published or location.directory, device)
        utterances = {utterance.id: utterance for utterance in workspace.utterances(set_name)}
        transcripts, left_out = _transcripts(workspace, set_name, utterances, model.units)
        scored = scored_set(workspace, model, set_name)

        def work(key: str, log_probs: Matrix) -> list[Interval] | str:
            try:
                return align_tokens(log_probs, transcripts[key].tokens, model, scored.seconds(key))
            except ValueError as error:
                return str(error)

        words, phones = {}, {}
        (directory / "textgrids").mkdir()
        for key, times in scored.map("Aligning", work, transcripts):
            if isinstance(times, str) or not scored.seconds(key):
                left_out[key] = str(times or "the audio is empty")
                continue
            words[key] = word_times(transcripts[key].words, times)
            phones[key] = [time for time in times if time.label not in SILENT_TOKENS]
            segment, path = utterances[key].segment, directory / "textgrids" / _textgrid_name(key)
            write_textgrid(
                path,
                {"words": words[key], "phones": phones[key]},
                segment.start if segment else 0.0,
                scored.seconds(key),
            )
        warn_left_out(left_out, "the alignment")
        if not words:
            raise AsrkitError(f"no utterance of {set_name} could be aligned")
        write_ctm(directory / "words.ctm", words)
        write_ctm(directory / "phones.ctm", phones)
        write_table(directory / "left_out", left_out)
        return {"model": location.name, "set": set_name, "utterances": len(words), "left_out": len(left_out)}

    record = workspace.record("align", {}, inputs + location.files)
    return produce(workspace.alignment(location.name, set_name), record, fill)
