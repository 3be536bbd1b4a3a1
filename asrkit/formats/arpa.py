"""ARPA files: back-off n-gram models as text. Values are log10."""

import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.console import warn
from asrkit.errors import AsrkitError
from asrkit.formats import arpa_lines
from asrkit.formats.atomic import write_atomically
from asrkit.formats.lines import decode_text, read_bytes

MOST_ARPA_BYTES = 64 << 30
MOST_ORDER = 100
_DATA = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\\data\\[ \t\r]*$", re.MULTILINE | re.IGNORECASE)
_COUNT = re.compile(rb"\s*ngram\s+(\d{1,18})\s*=\s*(\d{1,18})", re.IGNORECASE)
_HEADING = re.compile(rb"\s*\\(?:(\d{1,18})-grams:|end\\)", re.IGNORECASE)
_OTHER_FORMATS = {
    (b"mmap lm ",): "a KenLM binary file; give the ARPA file that it was built from",
    (b"iARPA", b"qARPA", b"blmt", b"Qblmt"): "in a format of IRSTLM's; convert it with `compile-lm --text=yes`",
}
_LINES_AT_ONCE = 1 << 14


class Ngrams(NamedTuple):
    """Those of one order."""

    words: NDArray[np.int32]  # (count, order) places in the vocabulary
    probabilities: NDArray[np.float32]
    backoffs: NDArray[np.float32]  # 0 where there is none


class Arpa(NamedTuple):
    vocabulary: list[str]
    orders: list[Ngrams]  # unigrams first


def _utf8_content(path: Path) -> bytes:
    content = read_bytes(path, MOST_ARPA_BYTES)
    for marks, meaning in _OTHER_FORMATS.items():
        if content[:20].lstrip().startswith(marks):
            raise AsrkitError(f"{path} is {meaning}")
    # Decoding a large file would take as long as parsing it.
    is_plain = json.detect_encoding(content).startswith("utf-8") and b"\n" in content
    return content if is_plain else decode_text(path, content).encode()


def _error(path: Path, content: bytes, offset: int, cause: str) -> AsrkitError:
    if b"\\end\\" not in content[offset:].lower():
        offset, cause = len(content.rstrip()), "the file ends here, with no \\end\\, so it is truncated"
    line = content.count(b"\n", 0, offset) + 1
    return AsrkitError(f"{path}, line {line}: {cause}")


def _vocabulary(path: Path, content: bytes, spans: NDArray[np.int64]) -> list[str]:
    words = []
    for start, end in spans.tolist():
        try:
            words.append(content[start:end].decode())
        except UnicodeDecodeError as error:
            raise _error(path, content, start, "the encoding is not UTF-8; save the file as UTF-8") from error
    return words


def read_arpa(path: Path) -> Arpa:
    """As SRILM, KenLM, IRSTLM, the CMU-Cambridge toolkit and Kaldi's recipes write it."""
    content = _utf8_content(path)
    if not (header := _DATA.search(content)):
        raise AsrkitError(f"{path} has no \\data\\ line, so it is not an ARPA file; `asrkit lm` makes one from text")
    offset, declared = header.end(), {}
    while count := _COUNT.match(content, offset):
        offset, declared[int(count[1])] = count.end(), int(count[2])

    text = np.frombuffer(content, np.uint8)
    # Lines, since headers' counts can be wrong. bytes.count takes several times as long.
    most = 1 + sum(np.count_nonzero(part == ord("\n")) for part in np.array_split(text, 1 + (len(text) >> 20)))
    orders: list[Ngrams] = []
    spans, known = np.empty((most, 2), np.int64), np.zeros(1, arpa_lines.KNOWN_WORD)
    while (heading := _HEADING.match(content, offset)) and int(heading[1] or 0) == len(orders) + 1:
        if (order := len(orders) + 1) > MOST_ORDER:
            raise _error(path, content, heading.end(), f"the order is over the limit of {MOST_ORDER}")
        room = Ngrams(np.empty((most, order), np.int32), np.empty(most, np.float32), np.empty(most, np.float32))
        rows, offset, fault = arpa_lines.parse_section(text, heading.end(), known, spans, *room)
        if fault:
            causes = {
                arpa_lines.MALFORMED: f"expected a log-probability, {order} words and perhaps a back-off weight",
                arpa_lines.NO_UNIGRAM: "this line has a word that is not among the 1-grams",
            }
            raise _error(path, content, offset, causes[fault])
        orders.append(Ngrams(room.words[:rows], room.probabilities[:rows], room.backoffs[:rows]))
        if order == 1:
            spans, known = spans[:rows], np.zeros(2 * rows + 1, arpa_lines.KNOWN_WORD)
            arpa_lines.index_words(text, spans, known)
    if not heading or heading[1] or not orders or not len(spans):
        offset += len(content[offset:]) - len(content[offset:].lstrip())
        raise _error(path, content, offset, f"expected \\{len(orders) + 1}-grams: and its entries")
    found = {order: len(ngrams.words) for order, ngrams in enumerate(orders, start=1)}
    for order, count_declared in declared.items():
        if found.get(order, 0) != count_declared:
            warn(f"{path} declares {count_declared} {order}-grams, and holds {found.get(order, 0)}")
    return Arpa(_vocabulary(path, content, spans), orders)


def _chunks(arpa: Arpa) -> Iterator[bytes]:
    encoded = [word.encode() for word in arpa.vocabulary]
    spellings, bounds = np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)])
    lengths = np.diff(bounds)
    counts = (f"ngram {order}={len(ngrams.words)}\n" for order, ngrams in enumerate(arpa.orders, start=1))
    yield "".join(["\\data\\\n", *counts]).encode()
    for order, ngrams in enumerate(arpa.orders, start=1):
        yield f"\n\\{order}-grams:\n".encode()
        for start in range(0, len(ngrams.words), _LINES_AT_ONCE):
            rows = slice(start, start + _LINES_AT_ONCE)
            words, probabilities, backoffs = ngrams.words[rows], ngrams.probabilities[rows], ngrams.backoffs[rows]
            text = np.empty(lengths[words].sum() + len(words) * (order + arpa_lines.NUMBER_BYTES), np.uint8)
            has_backoffs = order < len(arpa.orders)
            size = arpa_lines.format_section(text, spellings, bounds, words, probabilities, backoffs, has_backoffs)
            yield text[:size].tobytes()
    yield b"\n\\end\\\n"


def write_arpa(path: Path, arpa: Arpa) -> None:
    """It is gzipped if its name ends in .gz."""
    content = b"".join(_chunks(arpa))
    write_atomically(path, gzip.compress(content, compresslevel=4, mtime=0) if path.suffix == ".gz" else content)
