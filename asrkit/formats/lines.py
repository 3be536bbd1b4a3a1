"""Text files as numbered lines."""

import codecs
import gzip
import io
import json
import os
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from itertools import batched
from pathlib import Path

from asrkit.errors import AsrkitError
from asrkit.records import SPACE

MOST_LINE_BYTES = 16 << 20
MOST_TEXT_BYTES = 8 << 30
MOST_EXPANSION, ALWAYS_UNPACKED = 100, 64 << 20  # gzip shrinks real text less than tenfold
_CHUNK_BYTES = 1 << 20
_LINES_A_WRITE = 1024
_GZIP_MARK = b"\x1f\x8b"
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_LINE_END = re.compile(rb"[\n\r]|\Z")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1b\x7f]")
_ORDINARY_BYTES = bytes(byte for byte in range(256) if not _CONTROL_CHARACTER.match(chr(byte)))
# Editors leave these behind: byte-order marks of joined files, zero-width spaces, soft hyphens, DOS's EOF.
_INVISIBLE = "\ufeff\u200b\u00ad\x1a"
_UNWRITABLE = re.compile(f"[\n\r\ud800-\udfff{_INVISIBLE}]")
_stated_encoding: ContextVar[str | None] = ContextVar("encoding")  # unset where the command has no --encoding


@contextmanager
def text_encoding(name: str | None) -> Iterator[None]:
    """Files read in this block have the encoding that the user named. Our own, being UTF-8, are read outside it."""
    token = _stated_encoding.set(name)
    try:
        yield
    finally:
        _stated_encoding.reset(token)


def _binary_size(count: int) -> str:
    return f"{count >> 30} GiB" if count >> 30 else f"{count >> 20} MiB" if count >> 20 else f"{count >> 10} KiB"


def _chunks(path: Path | str, file: io.BufferedReader, size: int, most_bytes: int) -> Iterator[bytes]:
    is_packed, done = file.peek(2).startswith(_GZIP_MARK), 0
    most_unpacked = max(ALWAYS_UNPACKED, MOST_EXPANSION * size) if is_packed and size else most_bytes
    stream = gzip.GzipFile(fileobj=file) if is_packed else file
    while chunk := stream.read1(_CHUNK_BYTES):
        if max(size, done := done + len(chunk)) > most_bytes:
            raise AsrkitError(f"{path} is over the limit of {_binary_size(most_bytes)}; is it the right file?")
        if done > most_unpacked:
            raise AsrkitError(f"{path} unpacks to over {MOST_EXPANSION} times its size; if it is text, gunzip it")
        yield chunk


def _joined(path: Path | str, chunks: Iterable[bytes], most_line_bytes: int) -> bytes:
    content, line_start = io.BytesIO(), 0

    def at_this_line(cause: str) -> AsrkitError:
        line = content.getvalue().count(b"\n") + 1
        return AsrkitError(f"{path}, line {line}: {cause}")

    try:
        for chunk in chunks:
            offset, last_end = content.tell(), max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
            room = most_line_bytes - (offset - line_start)
            if len(chunk) > room and next(_LINE_END.finditer(chunk)).start() > room:
                limit = _binary_size(most_line_bytes)
                raise at_this_line(f"it is over the limit of {limit} a line; if this is text, break it into lines")
            line_start = offset + last_end + 1 if last_end >= 0 else line_start
            content.write(chunk)
    except EOFError as error:
        raise at_this_line("the compressed file ends here, so it is truncated") from error
    except MemoryError as error:
        content.close()
        raise AsrkitError(f"{path} does not fit in memory; allow more, or use a smaller file") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise AsrkitError(f"{path} is a damaged gzip file: {error}") from error
    return content.getvalue()


def read_bytes(path: Path | str, most_bytes: int = MOST_TEXT_BYTES, most_line_bytes: int = MOST_LINE_BYTES) -> bytes:
    """A text file's content, unpacked if it is gzipped. Reading stops as soon as a limit is passed."""
    with io.FileIO(os.fspath(path)) as file:
        size = os.fstat(file.fileno()).st_size  # a pipe's size is 0
        if 0 < size <= min(most_bytes, most_line_bytes):  # it can pass no limit, unless it is packed
            if not (content := file.readall()).startswith(_GZIP_MARK):
                return content
            file.seek(0)
        return _joined(path, _chunks(path, io.BufferedReader(file), size, most_bytes), most_line_bytes)


def _refuse_utf8(path: Path | str, content: bytes, stated: str) -> None:
    """Most legacy encodings take any bytes, so a UTF-8 file among the others would turn into nonsense."""
    with suppress(UnicodeError):
        if not content.isascii() and content.decode() and not codecs.lookup(stated).name.startswith("utf-8"):
            raise AsrkitError(f"{path} is UTF-8, not {stated}; save every file as UTF-8, and leave out --encoding")


def decode_text(path: Path | str, content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, or the stated encoding where there is no byte-order mark, with any line ending."""
    stated = None if content.startswith(_BYTE_ORDER_MARKS) else _stated_encoding.get(None)
    encoding = stated or json.detect_encoding(content)
    if stated:
        _refuse_utf8(path, content, stated)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        option = ", or name its encoding with --encoding NAME, such as cp1252" * (_stated_encoding in copy_context())
        name = stated or encoding.removesuffix("-sig").upper()
        raise AsrkitError(f"{path}, line {line}: the encoding is not {name}; save the file as UTF-8{option}") from error
    is_ordinary = encoding == "utf-8" and not content.translate(None, _ORDINARY_BYTES)  # far quicker than the search
    if not is_ordinary and (control := _CONTROL_CHARACTER.search(text)):
        line = text.count("\n", 0, control.start()) + 1
        raise AsrkitError(f"{path}, line {line}: control character {control[0]!r}; is this a text file?")
    for character in _INVISIBLE:
        text = text.replace(character, "")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path | str, most_bytes: int = MOST_TEXT_BYTES, most_line_bytes: int = MOST_LINE_BYTES) -> str:
    return decode_text(path, read_bytes(path, most_bytes, most_line_bytes))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line := line.strip():
            yield number, line


def survives_a_table(text: str) -> bool:
    """Whether it would be read back as it was written. A file's name or a JSON string can hold anything."""
    return text.isprintable() or not (_CONTROL_CHARACTER.search(text) or _UNWRITABLE.search(text))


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
        file.writelines("\n".join(batch) + "\n" for batch in batched(lines, _LINES_A_WRITE, strict=False))
