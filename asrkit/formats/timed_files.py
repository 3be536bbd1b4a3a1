"""Word and phone times from any file that has them: CTM, TextGrid, an alignment's JSON, or TIMIT's labels."""

from pathlib import Path

import msgspec

from asrkit.errors import AsrkitError
from asrkit.formats.ctm import read_ctm
from asrkit.formats.lines import MOST_TEXT_BYTES, read_text
from asrkit.formats.timit_labels import read_labels
from asrkit.records import Interval
lazy from asrkit.formats.textgrid import read_textgrid

_SUFFIXES = (".ctm", ".textgrid", ".json", ".wrd", ".phn")

Tiers = dict[str, dict[str, list[Interval]]]  # "words" or "phones" -> recording -> intervals


class _Timed(msgspec.Struct):
    start: float | None = None
    end: float | None = None
    word: str = ""
    phone: str = ""


class _Aligned(msgspec.Struct):
    words: list[_Timed]
    phones: list[_Timed] = []


def _read_json(path: Path) -> dict[str, list[Interval]]:
    try:
        aligned = msgspec.json.decode(read_text(path, most_line_bytes=MOST_TEXT_BYTES), type=_Aligned)
    except msgspec.DecodeError as error:
        raise AsrkitError(f"{path} is not an alignment: {error}") from error
    return {
        tier: [
            Interval(row.word or row.phone, row.start, row.end)
            for row in rows
            if row.start is not None and row.end is not None
        ]
        for tier, rows in (("words", aligned.words), ("phones", aligned.phones))
    }


def _read_file(path: Path, sole_tier: str) -> Tiers:
    suffix = path.suffix.lower()
    if suffix == ".ctm":
        return {{"words": "words", "phones": "phones"}.get(path.stem, sole_tier): read_ctm(path)}
    if suffix == ".textgrid":
        tiers = read_textgrid(path, sole_tier)
    elif suffix == ".json":
        tiers = _read_json(path)
    else:
        tiers = {"words" if suffix == ".wrd" else "phones": read_labels(path)}
    return {tier: {path.stem: intervals} for tier, intervals in tiers.items() if intervals}


def read_times(path: Path, sole_tier: str) -> Tiers:
    """A file's, or those of a directory's files. `sole_tier` is what a file holds if it does not say."""
    tiers: Tiers = {}
    files = [file for file in sorted(path.glob("[!.]*")) if file.name != "stage.json"] if path.is_dir() else [path]
    for file in (file for file in files if file.suffix.lower() in _SUFFIXES):
        for tier, recordings in _read_file(file, sole_tier).items():
            tiers.setdefault(tier, {}).update(recordings)
    if not tiers:
        raise AsrkitError(f"{path} holds no times; they can be CTM, TextGrid, JSON from `align`, .wrd or .phn")
    return tiers
