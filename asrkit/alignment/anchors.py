"""Cutting a long alignment into small ones, where the model plainly heard the text."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrkit.ctc.graph import Integers
from asrkit.kernels import MULTIPLIER, kernel_with

MOST_CELLS = 10_000_000  # frames times labels in a piece; each takes some 5 bytes
_MOST_LABELS = 20_000  # however few the frames
_SMALL_CELLS = 30_000  # a piece is at least this large, to repay building its graph
_ANCHOR_BITS = 28  # of the text, if its labels were independent: some 7 letters
_MOST_CANDIDATES = 64  # of a run's places in the text


class Cut(NamedTuple):
    frame: int
    token: int


@kernel_with()
def _longest_chain(firsts: Integers, ends: Integers, places: Integers) -> tuple[Integers, Integers]:
    """The most matches that keep their order (Hunt and Szymanski, 1977). Run i is at places[firsts[i]:ends[i]]."""
    links = np.empty(((ends - firsts).sum(), 3), np.int32)  # run, place, and the link before
    tail_places, tail_links = np.empty(len(firsts), np.int64), np.empty(len(firsts), np.int64)
    length = used = 0
    for run in range(len(firsts)):
        for index in range(ends[run] - 1, firsts[run] - 1, -1):
            rank = np.searchsorted(tail_places[:length], places[index])
            if rank == length or places[index] < tail_places[rank]:
                links[used, 0], links[used, 1] = run, places[index]
                links[used, 2] = tail_links[rank - 1] if rank else -1
                tail_places[rank], tail_links[rank] = places[index], used
                length, used = max(length, rank + 1), used + 1
    runs, found = np.empty(length, np.int64), np.empty(length, np.int64)
    link = tail_links[length - 1] if length else -1
    for rank in range(length - 1, -1, -1):
        runs[rank], found[rank], link = links[link, 0], links[link, 1], links[link, 2]
    return runs, found


def _matches(heard: Integers, written: Integers, size: int) -> tuple[Integers, Integers]:
    """Where runs of `size` labels start in each, in an order that both share."""
    powers = np.cumprod(np.full(size, MULTIPLIER))
    hashes = [sliding_window_view((labels + 2).astype(np.uint64), size) @ powers for labels in (heard, written)]
    kinds = np.unique(np.concatenate(hashes), return_inverse=True)[1]
    count = len(hashes[1])
    wanted, keys = kinds[:-count] * count, np.sort(kinds[-count:] * count + np.arange(count))
    firsts, ends = np.searchsorted(keys, wanted), np.searchsorted(keys, wanted + count)
    # A text that repeats itself would give quadratically many pairs, so only those near the diagonal count.
    diagonal = np.searchsorted(keys, wanted + np.arange(len(wanted)) * count // len(wanted))
    firsts = np.maximum(firsts, np.minimum(diagonal - _MOST_CANDIDATES // 2, ends - _MOST_CANDIDATES))
    in_heard, in_written = _longest_chain(firsts, np.minimum(ends, firsts + _MOST_CANDIDATES), keys % count)
    return in_heard, in_written


def _anchors(heard: Integers, frames: Integers, written: Integers, starts: Integers) -> tuple[list[Cut], list[bool]]:
    """Starts of tokens inside matching runs, and whether a whole run matches on each side."""
    shares = np.unique(written, return_counts=True)[1] / max(1, len(written))
    size = max(2, math.ceil(_ANCHOR_BITS / max(1.0, -(shares * np.log2(shares)).sum())))
    if min(len(heard), len(written)) <= size:
        return [], []
    in_heard, in_written = _matches(heard, written, size)
    stretch = np.cumsum((np.diff(in_heard, prepend=-2) != 1) | (np.diff(in_written, prepend=-2) != 1))
    half, padded = size // 2, np.pad(stretch, size)
    is_sure = padded[half:][: len(stretch)] == padded[size + half :][: len(stretch)]
    tokens = np.searchsorted(starts, in_written + half)
    chosen = np.flatnonzero(starts[tokens] == in_written + half)
    cuts = map(Cut, frames[in_heard[chosen] + half].tolist(), tokens[chosen].tolist(), strict=True)
    return list(cuts), is_sure[chosen].tolist()


def pieces(
    heard: Integers, frames: Integers, written: Integers, starts: Integers, end: int
) -> Iterator[tuple[Cut, Cut]]:
    """From where to where each piece goes. They cover `end` frames and all of the tokens, in order.

    `heard` are the best path's labels, which start at `frames`. Token i's labels are written[starts[i]:starts[i + 1]].
    """

    def cells(first: Cut, last: Cut) -> int:
        return (last.frame - first.frame) * int(starts[last.token] - starts[first.token])

    def token_at(label: float) -> int:
        return int(np.searchsorted(starts, label))

    def divided(first: Cut, last: Cut, anchors: list[Cut]) -> Iterator[Cut]:
        """The cuts after `first`. Where nothing is sure, a doubtful anchor is still better than a guess."""
        span, low, high = last.frame - first.frame, starts[first.token], starts[last.token]
        is_small = cells(first, last) <= MOST_CELLS and high - low <= max(_MOST_LABELS, 2 * span)
        if is_small or last.token - first.token < 2:
            yield last
        elif anchors:
            middle = len(anchors) // 2
            yield from divided(first, anchors[middle], anchors[:middle])
            yield from divided(anchors[middle], last, anchors[middle + 1 :])
        else:
            frame = first.frame + span // 2
            if high - low > 2 * span:  # more than anyone could say, so what is far from both ends was not said
                before, after = Cut(frame, token_at(low + span // 2)), Cut(frame, token_at(high - span // 2))
            else:
                before = after = Cut(frame, token_at((low + high) / 2))
            before, after = (cut._replace(token=min(cut.token, last.token - 1)) for cut in (before, after))
            yield from divided(first, before, [])
            yield after
            yield from divided(after, last, [])

    cuts, last = [Cut(0, 0)], Cut(end, len(starts) - 1)
    doubtful: list[Cut] = []
    if cells(cuts[0], last) > 4 * _SMALL_CELLS:
        for anchor, is_sure in zip(*_anchors(heard, frames, written, starts), strict=True):
            if is_sure and cells(cuts[-1], anchor) >= _SMALL_CELLS:
                cuts += divided(cuts[-1], anchor, doubtful)
                doubtful = []
            else:
                doubtful.append(anchor)
    cuts += divided(cuts[-1], last, doubtful)
    return (pair for pair in pairwise(cuts) if pair[0] != pair[1])
