"""Shorten, the lossless compression in most of the LDC's SPHERE files: 16-bit PCM and mu-law, versions 1 and 2.

A stream is a series of commands. Most give a block of one channel, as a predictor and its Rice-coded errors.
FFmpeg has no decoder for the mu-law kind, which the telephone corpora use.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.formats.sound import Frames, Sound, mapped, once_a_file, skipping, truncated, unreadable
from asrkit.kernels import kernel_with

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

_DIFF0, _DIFF1, _DIFF2, _DIFF3, _QUIT, _BLOCK_SIZE, _BIT_SHIFT, _LPC, _ZERO, _VERBATIM = range(10)
_ULAW, _ULAW_WITH_TWO_ZEROS, _SIGNED_16_BITS = 0, 8, (3, 5)  # kinds of sample
_BIT, _SIZE, _SHIFT, _HISTORIES = range(4)  # places in the decoder's state; each channel's history and means follow
_MORE, _FINISHED, _DAMAGED = range(3)
_LPC_PRECISION = 5  # bits
_LONGEST_BLOCK, _MOST_CHANNELS, _MOST_REMEMBERED, _MOST_SHIFT = 65535, 16, 1024, 16
_PIECE_SAMPLES = 1 << 15


def _ulaw_levels() -> Integers:
    """(shift, rank): the magnitudes left when low bits are dropped, on the 16-bit scale. Unused ranks give 0."""
    segment, step = np.divmod(np.arange(128), 16)
    floors, linear = ((16 + step) << segment) - 16, ((132 + 8 * step) << segment) - 132
    levels = np.zeros((_MOST_SHIFT + 1, 129), np.int64)
    for shift, row in enumerate(levels):
        codes = np.unique(np.searchsorted(floors, np.arange(0, 4080, 1 << shift), "right") - 1)
        row[: len(codes)] = linear[codes]
    return levels


_ULAW_LEVELS = _ulaw_levels()
_kernel = kernel_with()


class _Layout(NamedTuple):
    version: int
    kind: int
    channels: int
    history: int  # samples that a predictor may look back
    means: int  # earlier blocks whose mean is taken for this one's


@_kernel
def _rice(data: Bytes, state: Integers, width: int) -> int:
    """The high part in unary, then `width` low bits. Past the end it reads ones, and the caller finds out."""
    bit, end, value = state[_BIT], 8 * len(data), 0
    while bit < end and not data[bit >> 3] & 128 >> (bit & 7):
        bit, value = bit + 1, value + 1
    state[_BIT] = bit + 1 + width
    for low in range(bit + 1, min(bit + 1 + width, end)):
        value = value << 1 | data[low >> 3] >> 7 - (low & 7) & 1
    return value


@_kernel
def _signed(data: Bytes, state: Integers, width: int) -> int:
    folded: int = _rice(data, state, width + 1)
    return folded >> 1 ^ -(folded & 1)


@_kernel
def _number(data: Bytes, state: Integers) -> int:
    value: int = _rice(data, state, min(_rice(data, state, 2), 32))
    return value


@_kernel
def _mean(values: Integers, version: int) -> int:
    total = values.sum() + (len(values) // 2 if version > 1 else 0)
    return int(np.sign(total) * (abs(total) // len(values))) if len(values) else 0  # towards zero, as in C


@_kernel
def _block(data: Bytes, state: Integers, layout: _Layout, command: int, channel: int, out: Frames) -> bool:
    """Decode a block of one channel into `out`. False if it is damaged."""
    past, size, shift = layout.history, state[_SIZE], state[_SHIFT]
    start = _HISTORIES + channel * (past + layout.means)
    history, means = state[start : start + past], state[start + past : start + past + layout.means]
    mean_shift = shift if layout.version > 1 else 0
    mean, width = _mean(means, layout.version) >> mean_shift, 0 if command == _ZERO else _rice(data, state, 3)
    order = _rice(data, state, 2) if command == _LPC else 0
    if width > 31 or order > past:
        return False
    values = np.zeros(past + size, np.int64)
    values[:past] = history
    weights = [_signed(data, state, _LPC_PRECISION) for _ in range(order)]
    for i in range(past, past + size * (command != _ZERO)):
        if command == _DIFF0:
            predicted = mean
        elif command == _DIFF1:
            predicted = values[i - 1]
        elif command == _DIFF2:
            predicted = 2 * values[i - 1] - values[i - 2]
        elif command == _DIFF3:
            predicted = 3 * (values[i - 1] - values[i - 2]) + values[i - 3]
        else:
            total = (layout.version > 1) << _LPC_PRECISION
            for lag in range(order):
                total += weights[lag] * (values[i - 1 - lag] - mean)
            predicted = (total >> _LPC_PRECISION) + mean
        values[i] = predicted + _signed(data, state, width)
    history[:] = values[size:]
    if layout.means:
        means[:-1] = means[1:].copy()
        means[-1] = _mean(values[past:], layout.version) << mean_shift
    for i, value in enumerate(values[past:]):
        if layout.kind in _SIGNED_16_BITS:
            sample = value << shift
        else:
            rank = abs(value + (value < 0 and layout.kind == _ULAW_WITH_TWO_ZEROS))
            sample = np.sign(value) * _ULAW_LEVELS[shift, rank] if 0 <= rank <= 128 else 1 << 16
        if not -32768 <= sample < 32768:
            return False
        out[i, channel] = sample / 32768
    return True


@_kernel
def _decode(data: Bytes, state: Integers, layout: _Layout, out: Frames) -> tuple[int, int]:
    """Go on from `state` for about _PIECE_SAMPLES. Returns how many there were, and how it ended."""
    done, channel = 0, 0
    while done < _PIECE_SAMPLES:
        command = _rice(data, state, 2)
        if state[_BIT] > 8 * len(data) or command > _VERBATIM:
            return done, _DAMAGED
        if command == _QUIT:
            return done, _FINISHED
        if command == _BLOCK_SIZE:
            state[_SIZE] = _number(data, state)
        elif command == _BIT_SHIFT:
            state[_SHIFT] = _rice(data, state, 2)
        elif command == _VERBATIM:
            for _ in range(min(_rice(data, state, 5), len(data))):
                _rice(data, state, 8)
        else:
            is_sane = 0 < state[_SIZE] <= _LONGEST_BLOCK and state[_SHIFT] <= _MOST_SHIFT
            if not (is_sane and _block(data, state, layout, command, channel, out[done:])):
                return done, _DAMAGED
            channel = (channel + 1) % layout.channels
            done += 0 if channel else state[_SIZE]
    return done, _MORE


def _decoded(path: Path, layout: _Layout, state: Integers) -> Iterator[Frames]:
    """`state` is kept up to date, and decoding can start again from any copy of it."""
    data, outcome = np.frombuffer(mapped(path), np.uint8), _MORE
    while outcome == _MORE:
        out = np.empty((_PIECE_SAMPLES + _LONGEST_BLOCK, layout.channels), np.float32)
        count, outcome = _decode(data, state, layout, out)
        if outcome == _DAMAGED:
            raise truncated(path, "its shorten stream breaks off")
        yield out[:count]


def _beginning(path: Path, offset: int) -> tuple[_Layout, Integers]:
    content = mapped(path)
    if content[offset : offset + 5] not in (b"ajkg\1", b"ajkg\2"):
        raise unreadable(path, "it is not shorten of version 1 or 2, as its header says")
    data, cursor = np.frombuffer(content, np.uint8), np.array([8 * (offset + 5)], np.int64)
    kind, channels, size, order, means, skipped = (_number(data, cursor) for _ in range(6))
    if kind not in (_ULAW, _ULAW_WITH_TWO_ZEROS, *_SIGNED_16_BITS):
        raise unreadable(path, "its shorten stream is neither 16-bit PCM nor mu-law")
    if not 0 < channels <= _MOST_CHANNELS or max(order, means, skipped) > _MOST_REMEMBERED:
        raise truncated(path, "its shorten header makes no sense")
    for _ in range(skipped):
        _rice(data, cursor, 7)
    layout = _Layout(content[offset + 4], kind, channels, max(3, order), means)
    state = np.zeros(_HISTORIES + channels * (layout.history + means), np.int64)
    state[_BIT], state[_SIZE] = cursor[0], size
    return layout, state


class _Stream(NamedTuple):
    layout: _Layout
    starts: list[int]  # each piece's first sample, and the end
    states: list[Integers]  # the decoder's, at each of those


@once_a_file
def _stream(path: Path, offset: int) -> _Stream:
    layout, state = _beginning(path, offset)
    starts, states = [0], [state.copy()]
    for piece in _decoded(path, layout, state):
        starts.append(starts[-1] + len(piece))
        states.append(state.copy())
    return _Stream(layout, starts, states)


def _pieces(path: Path, stream: _Stream, first: int, size: int) -> Iterator[Frames]:
    index = bisect_right(stream.starts, first) - 1
    return skipping(_decoded(path, stream.layout, stream.states[index].copy()), first - stream.starts[index])


def open_shorten(path: Path, offset: int, rate: int) -> Sound:
    """The stream starts `offset` bytes into the file."""
    stream = _stream(path, offset)
    return Sound(stream.starts[-1], rate, stream.layout.channels, "OTHER", partial(_pieces, path, stream))
