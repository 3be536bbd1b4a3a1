"""Text files as numbered lines."""

import gzip
import json
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from asrkit.errors import AsrkitError
from asrkit.records import SPACE

_GZIP_MARK = b"\x1f\x8b"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1b\x7f]")
# Editors leave these behind: byte-order marks of joined files, zero-width spaces, soft hyphens, DOS's EOF.
_INVISIBLE = re.compile("[\ufeff\u200b\u00ad\x1a]")
_stated_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def text_encoding(name: str | None) -> Iterator[None]:
    """Files read in this block have the encoding that the user named. Our own, being UTF-8, are read outside it."""
    token = _stated_encoding.set(name)
    try:
        yield
    finally:
        _stated_encoding.reset(token)


def read_bytes(path: Path) -> bytes:
    """Its content, unpacked if it is gzipped."""
    content = path.read_bytes()
    try:
        return gzip.decompress(content) if content.startswith(_GZIP_MARK) else content
    except EOFError as error:
        line = zlib.decompressobj(wbits=31).decompress(content).count(b"\n") + 1
        raise AsrkitError(f"{path}, line {line}: the compressed file ends here, so it is truncated") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise AsrkitError(f"{path} is a damaged gzip file: {error}") from error


def decode_text(path: Path, content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ending. Legacy encodings are ambiguous, so they are refused."""
    try:
        text = content.decode(_stated_encoding.get() or json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise AsrkitError(f"{path}, line {line}: the encoding is not UTF-8; save the file as UTF-8") from error
    if control := _CONTROL_CHARACTER.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise AsrkitError(f"{path}, line {line}: control character {control[0]!r}; is this a text file?")
    return _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    return decode_text(path, read_bytes(path))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line := line.strip():
            yield number, line


def split_words(text: str) -> list[str]:
    """Split at whitespace, with accents composed so that words that look the same are the same."""
    return unicodedata.normalize("NFC", text).split()


def split_characters(text: str) -> list[str]:
    return [SPACE if character == " " else character for character in text]


def straight_apostrophes(text: str) -> str:
    """Word processors type ’ for ', so the two are matched as one. The letter ʼ, a glottal stop, is not."""
    return text.replace("’", "'")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
