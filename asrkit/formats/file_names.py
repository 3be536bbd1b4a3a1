"""Names for the files that are written for utterances and recordings."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable

_MOST_BYTES = 230  # file systems take 255, with the suffix and a backup's number
_UNSAFE = re.compile(r"^\.|[^\w.~\x80-\U0010ffff-]")


def folded(name: str) -> str:
    """The same for names that Windows or macOS takes for one file."""
    return unicodedata.normalize("NFC", name).casefold()


def _marked(name: str) -> str:
    mark = f"+{hashlib.sha256(encoded := os.fsencode(name)).hexdigest()[:12]}"
    return encoded[: _MOST_BYTES - len(mark)].decode(errors="ignore") + mark


def shortened(name: str) -> str:
    return name if len(os.fsencode(name)) <= _MOST_BYTES else _marked(name)


def file_stems(ids: Iterable[str]) -> dict[str, str]:
    """A stem for each id that is its own on any file system, and does not lead out of its directory."""
    stems, taken = {}, set()
    for key in sorted(set(ids)):
        name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", key)
        stems[key] = _marked(name) if folded(name) in taken else shortened(name)
        taken.add(folded(name))
    return stems
