"""The n-gram lines of an ARPA file, read and written as bytes. A model has millions, which Python is too slow for."""

import numpy as np
from numpy.typing import NDArray

from asrkit.kernels import MULTIPLIER, Records, inlined, kernel, slot_of

Bytes = NDArray[np.uint8]

KNOWN_WORD = np.dtype([("key", "u8"), ("word", "i8")])
MALFORMED, NO_UNIGRAM = 1, 2
NEVER = -99.0  # stands for the logarithm of zero
NUMBER_BYTES = 32  # enough for a line's two numbers
_DECIMALS = 6
_TAB, _NEWLINE, _RETURN, _SPACE, _BACKSLASH, _PLUS, _MINUS, _POINT, _ZERO, _E, _I, _N, _F = b"\t\n\r \\+-.0einf"
_LOWER_CASE = 0x20


@inlined
def _is_gap(byte: int) -> bool:
    """Only ASCII's spaces part fields: a no-break space may be inside a word."""
    return (byte == _SPACE) | (byte == _TAB) | (byte == _RETURN)


@inlined
def _next_field(text: Bytes, start: int) -> tuple[int, int]:
    """It is empty at the end of the line."""
    while start < len(text) and _is_gap(text[start]):
        start += 1
    end = start
    while end < len(text) and not (_is_gap(text[end]) | (text[end] == _NEWLINE)):
        end += 1
    return start, end


@inlined
def _decimal(text: Bytes, start: int, end: int) -> tuple[float, int]:
    """A signed number with no exponent, or NaN, and where it stops."""
    sign = -1.0 if start < end and text[start] == _MINUS else 1.0
    if start < end and (text[start] == _MINUS or text[start] == _PLUS):
        start += 1
    value, divisor, digits, growth = 0.0, 1.0, 0, 1.0
    while start < end:
        if _ZERO <= text[start] <= _ZERO + 9:
            value, divisor, digits = 10 * value + (text[start] - _ZERO), divisor * growth, digits + 1
        elif text[start] == _POINT and growth == 1:
            growth = 10.0
        else:
            break
        start += 1
    return sign * value / divisor if digits else np.nan, start


@inlined
def _number(text: Bytes, start: int, end: int) -> float:
    """NaN if the field is not one."""
    value, stop = _decimal(text, start, end)
    if stop < end and text[stop] | _LOWER_CASE == _E:
        exponent, stop = _decimal(text, stop + 1, end)
        value *= 10.0**exponent
    elif stop + 3 <= end and text[start] == _MINUS:
        letters = text[stop] | _LOWER_CASE, text[stop + 1] | _LOWER_CASE, text[stop + 2] | _LOWER_CASE
        return NEVER if letters == (_I, _N, _F) else np.nan
    return value if stop == end and abs(value) < 1e30 else np.nan


@inlined
def _word_key(text: Bytes, start: int, end: int) -> np.uint64:
    key = np.uint64(1)
    for place in range(start, end):
        key = key * MULTIPLIER + np.uint64(text[place])
    return key


@kernel
def index_words(text: Bytes, spans: NDArray[np.int64], known: Records) -> None:
    for word in range(len(spans)):
        key = _word_key(text, spans[word, 0], spans[word, 1])
        slot = slot_of(known, key)
        known[slot].key, known[slot].word = key, word


@kernel
def parse_section(
    text: Bytes,
    offset: int,
    known: Records,
    spans: NDArray[np.int64],
    words: NDArray[np.int32],
    probabilities: NDArray[np.float32],
    backoffs: NDArray[np.float32],
) -> tuple[int, int, int]:
    """Fill rows up to the next heading, and for unigrams their words' spans. Returns rows, offset and any fault."""
    row, order = 0, words.shape[1]
    while offset < len(text):
        start, end = _next_field(text, offset)
        if start < end:
            if text[start] == _BACKSLASH:
                break
            probability = _number(text, start, end)
            for place in range(order):
                start, end = _next_field(text, end)
                if start == end or np.isnan(probability):
                    return row, offset, MALFORMED
                if order == 1:
                    words[row, 0], spans[row, 0], spans[row, 1] = row, start, end
                else:
                    found = known[slot_of(known, _word_key(text, start, end))]
                    if found.key == 0:
                        return row, offset, NO_UNIGRAM
                    words[row, place] = found.word
            start, end = _next_field(text, end)
            backoffs[row] = _number(text, start, end) if start < end else 0.0
            probabilities[row] = min(probability, 0.0)  # IRSTLM writes some just above zero
            start, end = _next_field(text, end)
            if start < end or np.isnan(backoffs[row]):
                return row, offset, MALFORMED
            row += 1
        offset = end + 1
    return row, min(offset, len(text)), 0


@inlined
def _put_number(text: Bytes, offset: int, value: float) -> int:
    scaled = int(abs(float(value)) * 10**_DECIMALS + 0.5)
    if value < 0 and scaled:
        text[offset] = _MINUS
        offset += 1
    end = offset + _DECIMALS + 2 + (scaled >= 10 ** (_DECIMALS + 1)) + (scaled >= 10 ** (_DECIMALS + 2))
    for place in range(end - 1, offset - 1, -1):
        if place == end - 1 - _DECIMALS:
            text[place] = _POINT
        else:
            text[place], scaled = _ZERO + scaled % 10, scaled // 10
    return int(end)


@kernel
def format_section(
    text: Bytes,
    spellings: Bytes,
    bounds: NDArray[np.int64],
    words: NDArray[np.int32],
    probabilities: NDArray[np.float32],
    backoffs: NDArray[np.float32],
    has_backoffs: bool,
) -> int:
    """Word w is spellings[bounds[w] : bounds[w + 1]]. Returns how much of the text is filled."""
    offset = 0
    for row in range(len(words)):
        offset = _put_number(text, offset, probabilities[row])
        for place in range(words.shape[1]):
            text[offset] = _SPACE if place else _TAB
            offset += 1
            for byte in range(bounds[words[row, place]], bounds[words[row, place] + 1]):
                text[offset] = spellings[byte]
                offset += 1
        if has_backoffs:
            text[offset] = _TAB
            offset = _put_number(text, offset + 1, backoffs[row])
        text[offset] = _NEWLINE
        offset += 1
    return offset
