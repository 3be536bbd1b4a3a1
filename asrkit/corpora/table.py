"""A table with a row for each utterance: one's own, Common Voice's, NeMo's or a Hugging Face audio folder's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from asrkit.corpora.files import as_id, existing_audio, with_speaker
from asrkit.errors import AsrkitError, gathering, name_some, raise_problems
from asrkit.formats.lines import split_words
from asrkit.formats.spreadsheet import column_name, read_sheet
from asrkit.records import UNSPLIT, Corpus, Segment, Utterance

KNOWN_COLUMNS = {
    "audio": "audio path audio_filepath file_name audio_path audio_file file filename wav wav_filename".split(),
    "text": "text sentence transcription transcript".split(),
    "speaker": "speaker client_id speaker_id spk_id".split(),
    "id": "id utt_id utterance_id".split(),
    "start": "start offset start_time begin".split(),
    "end": "end end_time".split(),
    "duration": ["duration"],
    "set": ["split", "set"],
}
_REQUIRED = ("audio", "text")
_SET_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SET_NAMES |= dict.fromkeys(("dev", "validation", "valid", "val"), "dev")
_TABLE_SUFFIXES = (".tsv", ".csv", ".jsonl", ".json")
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(-1(?:[.,]0+)?|(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d\d?)?)")


def _choose_columns(path: Path, columns: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each role's column. One that the user chose for a role has no other."""
    found, problems = {}, []
    for role, known in KNOWN_COLUMNS.items():
        names = [chosen[role]] if role in chosen else [name for name in known if name not in chosen.values()]
        matches = [column for column in columns if column and column in names]
        if len(matches) == 1:
            found[role] = matches[0]
        elif matches:
            problems.append(f"{path}: {' and '.join(matches)} could each be the {role}; give --column {role}=NAME")
        elif chosen.get(role, role in _REQUIRED):
            cause = f"has no column {chosen[role]}" if role in chosen else f"has no known column for the {role}"
            problems.append(f"{path} {cause}; give --column {role}=NAME with one of: {name_some(columns)}")
    raise_problems(problems)
    return found


def _cell(row: Mapping[str, Any], column: str) -> str | None:
    if isinstance(value := row.get(column), str):
        return value.strip()
    if isinstance(value, dict) and "path" in value:  # how Hugging Face's datasets write audio
        value = value["path"]
    if isinstance(value, dict | list):
        raise AsrkitError(f"{column} must be text or a number, not a {type(value).__name__}")
    return None if value is None else str(value).strip()


def _seconds(cell: str | None, role: str) -> float | None:
    if not cell:
        return None
    if len(cell) > 40 or not (match := _TIME.fullmatch(cell)):
        raise AsrkitError(f"the {role} {cell[:40]!r} is not a time; write seconds, as in 83.5 or 1:23.5")
    return int(match[1] or 0) * 3600 + int(match[2] or 0) * 60 + float(match[3].replace(",", "."))


def _span(cells: Mapping[str, str | None]) -> tuple[float, float | None]:
    start, end = _seconds(cells.get("start"), "start") or 0.0, _seconds(cells.get("end"), "end")
    if end is None and (duration := _seconds(cells.get("duration"), "duration")) is not None:
        end = -1 if duration == -1 else start + duration
    if start < 0 or (end is not None and end != -1 and end <= start):
        raise AsrkitError(f"an utterance must end after it starts, not run {start} to {end}")
    return start, None if end == -1 else end


class _Table:
    def __init__(self, path: Path, base: Path, chosen: Mapping[str, str], audio_root: Path | None) -> None:
        """Ids are made of audio paths as they are from `base`."""

        def is_header(columns: Sequence[str]) -> bool:
            wanted = ([chosen[role]] if role in chosen else KNOWN_COLUMNS[role] for role in _REQUIRED)
            return all(set(names) & set(columns) for names in wanted)

        self.path, self.sheet = path, read_sheet(path, is_header)
        self.columns = _choose_columns(path, self.sheet.columns, chosen) if self.sheet.columns else {}
        folder = path.parent
        self._roots = [audio_root] if audio_root else [folder, folder / "clips", base, Path.cwd()]
        self._prefix = "".join(f"{part}/" for part in folder.relative_to(base).parts)
        self._base = f"{audio_root or base}/"
        times = [self.columns[role] for role in ("start", "end") if role in self.columns]
        self._has_segments = any(row.get(name) not in (None, "") for _, row in self.sheet.rows for name in times)

    def _utterance(self, cells: Mapping[str, str | None], origin: str) -> Utterance:
        written = (cells["audio"] or "").replace("\\", "/")
        audio = Path(found) if (found := existing_audio(written, self._roots)) else self._roots[0] / written
        stem = (written if written.startswith("/") else self._prefix + written).removesuffix(audio.suffix)
        recording = as_id("-".join([part for part in stem.removeprefix(self._base).split("/") if part.strip(".")]))
        speaker, segment, fault = as_id(cells.get("speaker") or ""), None, ""
        try:
            segment = Segment(recording, *_span(cells)) if self._has_segments else None
        except AsrkitError as error:
            fault = str(error)
        if cells["text"] is None:
            fault = f"the row has no {self.columns['text']}; for silence, give an empty one"
        elif not written:
            fault = f"the row has no {self.columns['audio']}"
        elif not found:
            fault = f"there is no such audio file as {audio}; mend the path, or give --audio-root"
        name = f"{recording}-{round(segment.start * 1000):08}" if segment else recording or as_id(origin)
        name = as_id(cells.get("id") or "") or with_speaker(name, speaker)
        words = split_words(cells["text"] or "")
        speaker = speaker or (recording if segment else name)
        return Utterance(name, speaker, audio, words, segment, fault=fault and f"{origin}: {fault}", origin=origin)

    def utterances(self, problems: list[str]) -> Iterator[tuple[str, Utterance]]:
        """Each with its set, or "" if the table does not say."""
        problems += self.sheet.problems
        for number, row in self.sheet.rows:
            origin = f"{self.path}, line {number}"
            try:
                cells = {role: _cell(row, column) for role, column in self.columns.items()}
            except AsrkitError as error:
                problems.append(f"{origin}: {error}")
                continue
            name = cells.get("set") or ""
            if "set" in self.columns and not name:
                problems.append(
                    f"{origin}: the row has no {self.columns['set']}; to ignore them all, give --column set="
                )
                continue
            if self.path.stem == "metadata" and not name:  # an audio folder's directories are its sets
                name = _SET_NAMES.get((cells["audio"] or "").partition("/")[0].lower(), "")
            yield _SET_NAMES.get(name.lower(), name), self._utterance(cells, origin)


def _find_tables(directory: Path) -> dict[Path, str]:
    """Each with its set. Common Voice's other tables, such as validated.tsv, repeat those sets or are unchecked."""
    tables = [path for path in sorted(directory.glob("[!.]*")) if path.suffix.lower() in _TABLE_SUFFIXES]
    named = {path: _SET_NAMES.get(path.stem.lower().removesuffix("_manifest"), "") for path in tables}
    below = {path: path.parent.name.lower() for path in sorted(directory.glob("*/metadata.*"))}
    found = {path: name for path, name in named.items() if name}
    found |= {path: _SET_NAMES.get(name, "") for path, name in below.items() if path.suffix in _TABLE_SUFFIXES}
    found = found or {path: "" for path in tables if path.stem == "metadata" or len(tables) == 1}
    if not found:
        others = f"; give one of {name_some([path.name for path in tables])} as the source" if tables else ""
        raise AsrkitError(f"{directory} has no train.tsv, metadata.csv or the like{others}")
    return found


def read_table_corpus(source: Path, chosen: Mapping[str, str] | None = None, audio_root: Path | None = None) -> Corpus:
    """`source` is a table or a directory of them. `chosen` gives a role's column, or "" for none."""
    chosen = {role: column_name(column) for role, column in (chosen or {}).items()}
    source = source.absolute()
    base, tables = (source, _find_tables(source)) if source.is_dir() else (source.parent, {source: ""})
    sets: dict[str, list[Utterance]] = {}
    problems: list[str] = []
    for path, table_set in tables.items():
        with gathering(problems):
            for row_set, utterance in _Table(path, base, chosen, audio_root).utterances(problems):
                sets.setdefault(table_set or row_set or UNSPLIT, []).append(utterance)
    if UNSPLIT in sets and len(sets) > 1:
        problems.append(f"{sets.pop(UNSPLIT)[0].origin}: this row is in no set, though others are; move its audio")
    return Corpus(sets or {UNSPLIT: []}, problems=problems)
