"""The candidates for the next beam: summing those that are the same, and keeping the best."""

import numpy as np
from numpy.typing import NDArray

from asrkit.kernels import inlined, mix, slot_of
from asrkit.search.beam_state import JOIN, Prefix, Search, add_node, prefix_of, store


@inlined
def _nth_largest(values: NDArray[np.float64], count: int, wanted: int) -> float:
    """Quickselect among the first `count`, which it reorders. np.partition would allocate."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[wanted], low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < wanted else low, right if wanted < left else high
    return float(values[wanted])


@inlined
def _place_of(search: Search, prefix: Prefix, state: int) -> tuple[int, np.uint64]:
    key = mix(mix(prefix.history, state), prefix.written)
    return slot_of(search.places, key), key


@inlined
def forget_places(search: Search) -> None:
    for index in range(search.status[0].candidates):
        search.places[search.candidates[index].slot].key = 0


@inlined
def prune(search: Search) -> None:
    """Keep at most a beam of candidates, and none below the floor. They lose their places."""
    status, candidates, room = search.status[0], search.candidates, len(search.entries)
    forget_places(search)
    above, ties = 0, room
    for index in range(status.candidates):
        search.masses[above] = candidates[index].mass
        above += candidates[index].mass >= status.floor
    if above > room:
        status.floor = _nth_largest(search.masses, above, room - 1)
        for index in range(room):
            ties -= search.masses[index] > status.floor
    kept = 0
    for index in range(status.candidates):
        candidate = candidates[index]
        if candidate.mass > status.floor or (candidate.mass == status.floor and ties):
            ties -= candidate.mass == status.floor
            if kept < index:
                store(candidates[kept], prefix_of(candidate), candidate.state, candidate.mass)
            kept += 1
    status.candidates = kept


@inlined
def _make_room(search: Search) -> None:
    prune(search)
    for index in range(search.status[0].candidates):
        candidate = search.candidates[index]
        candidate.slot, key = _place_of(search, prefix_of(candidate), candidate.state)
        search.places[candidate.slot].key, search.places[candidate.slot].entry = key, index


@inlined
def offer(search: Search, prefix: Prefix, state: int, mass: float) -> None:
    """Add paths to the candidate for a prefix and state. It keeps the times of its larger part."""
    status = search.status[0]
    if mass < status.floor:
        return
    slot, key = _place_of(search, prefix, state)
    place = search.places[slot]
    if place.key:
        candidate = search.candidates[place.entry]
        if mass > candidate.mass:
            candidate.node = prefix.node
        candidate.mass += mass
    else:
        place.key, place.entry = key, status.candidates
        candidate = search.candidates[place.entry]
        store(candidate, prefix, state, mass)
        candidate.slot = slot
        status.candidates += 1
    if candidate.mass > status.best:
        status.best, status.floor = candidate.mass, max(status.floor, candidate.mass * status.keep_ratio)
    if status.candidates == len(search.candidates):
        _make_room(search)


@inlined
def recombine(search: Search) -> None:
    """Of entries in one state that differ only before their last word and their LM's context, keep the best.

    The others can never overtake it, and on a long recording they would fill the beam. They live on in the trace.
    """
    status, entries, kept = search.status[0], search.entries, 0
    for index in range(status.entries):
        entry = entries[index]
        key = mix(mix(mix(entry.last_word, entry.lm_state), entry.hot_state), entry.written)
        slot = slot_of(search.places, key)
        place = search.places[slot]
        if place.key:
            rival = entries[place.entry]
            loser, ratio = rival.node if entry.mass > rival.mass else entry.node, entry.mass / rival.mass
            if entry.mass > rival.mass:
                store(rival, prefix_of(entry), entry.state, entry.mass)
            rival.node = add_node(search, rival.node, JOIN, loser, -abs(np.log(ratio)), 0.0)
        else:
            store(entries[kept], prefix_of(entry), entry.state, entry.mass)
            place.key, place.entry, entries[kept].slot = key, kept, slot
            kept += 1
    status.entries = kept
    for index in range(kept):
        search.places[entries[index].slot].key = 0
