"""The prefix search, frame by frame. It maximises

    log (sum of P(path) over the paths that spell the text) + lm_weight * log P(text) + bonuses.

Probabilities are rescaled on each frame, so that summing paths takes no logarithms.
"""

import numpy as np
from numpy.typing import NDArray

from asrkit.kernels import helper_with, inlined, kernel
from asrkit.search.beam_candidates import offer, prune, recombine
from asrkit.search.beam_state import Search, Tables, add_node, prefix_of, store
from asrkit.search.beam_words import NO_ENDING, end_sentence, end_word, extend, first_ending, next_ending

Scores = NDArray[np.float32]

DONE, NEEDS_ROOM, NOT_A_NUMBER, PROBABILITIES = range(4)
DEEPEST = 690.0  # nats below the best, about where float64 ends
_LEAST_MASS = np.exp(-DEEPEST)
_MOST_GAIN = 300.0  # so that even a probability of "zero" from the LM leaves some path
_BLOCK = 32  # columns that are tested at once
_SAME_WORD = -3
_SLACK = 1.0  # nats; a thinner band of columns is not worth a pass


@helper_with(fastmath={"nnan", "nsz", "reassoc"}, _nrt=False)
def _largest(row: Scores) -> float:
    top = row[0]
    for column in range(len(row)):
        top = max(top, row[column])
    return float(top)


@inlined
def _count_above(row: Scores, floor: np.float32) -> int:
    """NaN counts."""
    count = np.int32(0)
    for column in range(len(row)):
        count = np.int32(count + np.int32(not row[column] < floor))
    return int(count)


@inlined
def _gather(search: Search, row: Scores, top: float, floor: np.float32, ceiling: np.float32) -> int:
    """Make the columns from floor up to ceiling active, the likeliest first. Returns how many, or -1 for NaN."""
    active, count = search.active, 0
    for start in range(0, len(row), _BLOCK):
        block = row[start : start + _BLOCK]
        for offset in range(len(block) if _count_above(block, floor) else 0):
            if not (block[offset] < floor or block[offset] >= ceiling):
                if np.isnan(block[offset]):
                    return -1
                probability, place = 1.0 if block[offset] == top else np.exp(block[offset] - top), count
                if count and probability > active[0].probability:
                    active[count].probability, active[count].column, place = active[0].probability, active[0].column, 0
                active[place].probability, active[place].column = probability, start + offset
                count += 1
    return count


@inlined
def _factor(gain: float) -> float:
    return 1.0 if gain == 0 else float(np.exp(min(max(gain, -_MOST_GAIN), _MOST_GAIN)))


@inlined
def _expand(tables: Tables, search: Search, index: int, active: int) -> None:
    """Offer an entry's paths on through the active columns: first in its own word, then after each way to end it."""
    entry, status = search.entries[index], search.status[0]
    state, own, ending = tables.states[entry.state], prefix_of(entry), _SAME_WORD
    while ending != NO_ENDING:
        prefix, start_mass, could_end = own, entry.mass, False
        if ending != _SAME_WORD:
            prefix, gain = end_word(tables, search, own, ending)
            start_mass *= _factor(gain)
        for place in range(active):
            column, mass = search.active[place].column, start_mass * search.active[place].probability
            if mass < status.floor:
                continue
            token, target, extended = tables.columns[column], column, prefix
            if column == state.column or column == state.next_column:
                if ending != _SAME_WORD:
                    continue
                target = entry.state if column == state.column else state.next_state
            elif token.starts and state.may_leave:
                could_end |= token.opens
                if not (token.opens if ending != _SAME_WORD else token.continues or own.length == 0):
                    continue
                extended, gain = extend(tables, search, prefix, column)
                if gain == -np.inf:
                    continue
                mass *= _factor(gain - tables.settings[0].label_penalty)
            else:
                continue
            offer(search, extended, target, mass)
        if ending != _SAME_WORD:
            ending = next_ending(tables, ending)
        else:
            ending = first_ending(tables, own) if could_end and own.length else NO_ENDING


@inlined
def _begin(tables: Tables, search: Search) -> None:
    status = search.status[0]
    status.candidates, status.best, status.floor = 0, 0.0, _LEAST_MASS
    status.keep_ratio = 0.0 if status.is_exact else tables.settings[0].keep_ratio


@inlined
def _commit(tables: Tables, search: Search, row: Scores, offset: float) -> None:
    """The candidates become the beam. `offset` turns the row into log-probabilities."""
    status, entries, best = search.status[0], search.entries, 0
    for index in range(status.candidates):
        best = index if search.candidates[index].mass > search.candidates[best].mass else best
    shared_state, scale = search.candidates[best].state, 1 / status.best
    for index in range(status.candidates):
        candidate, entry = search.candidates[best if index == 0 else 0 if index == best else index], entries[index]
        store(entry, prefix_of(candidate), candidate.state, candidate.mass * scale)
        column = tables.states[entry.state].column
        if not tables.columns[column].is_filler:
            entry.node = add_node(search, entry.node, status.frame, column, row[column] - offset, 0.0)
        shared_state = shared_state if entry.state == shared_state else -1
    status.entries, status.resting = status.candidates, -1
    if shared_state >= 0 and status.entries and not status.is_exact:
        if status.has_new_words and status.entries > 1:
            recombine(search)
        status.has_new_words, column = False, tables.states[shared_state].column
        status.resting = column if tables.columns[column].is_filler else -1


@inlined
def _step(tables: Tables, search: Search, row: Scores) -> int:
    """Where the lexicon or the LM refuses the frame's likeliest columns, it goes on to less likely ones."""
    status, top, nodes = search.status[0], _largest(row), search.status[0].nodes
    status.is_exact &= status.entries * len(row) <= len(search.candidates)
    reach = DEEPEST if status.is_exact else tables.settings[0].token_margin
    if not np.isfinite(top):
        if top != -np.inf:
            return NOT_A_NUMBER
        status.entries = 0
        return DONE
    _begin(tables, search)
    floor, ceiling, total, reached = top - reach, np.inf, 0.0, 0.0
    while floor < ceiling - _SLACK:
        active = _gather(search, row, top, np.float32(floor), np.float32(ceiling))
        if active < 0:
            return NOT_A_NUMBER
        for place in range(active):
            total += search.active[place].probability
        for index in range(status.entries if active else 0):
            if search.entries[index].mass * search.active[0].probability >= status.floor:
                _expand(tables, search, index, active)
        reached = top if status.best == 1 else top + np.log(status.best)
        floor, ceiling = max(reached - reach, floor - reach - _SLACK, top - DEEPEST), floor
    is_exact = status.is_exact and status.candidates <= len(search.entries)
    prune(search)
    if status.nodes + 2 * status.candidates >= len(search.trace):
        status.nodes = nodes
        return NEEDS_ROOM
    status.is_exact, status.log_scale = is_exact, status.log_scale + reached
    _commit(tables, search, row, top + np.log(total) if top > 0 else 0.0)  # only logits are positive
    return DONE


@inlined
def _are_probabilities(row: Scores) -> bool:
    total = 0.0
    for column in range(len(row)):
        if row[column] < 0:
            return False
        total += row[column]
    return abs(total - 1) < 1e-2


@kernel
def advance(tables: Tables, search: Search, scores: Scores) -> tuple[int, int]:
    """Take frames of scores (frames, columns). Returns why it stopped, and how many it took."""
    status, reach = search.status[0], tables.settings[0].token_margin
    if len(scores) and _are_probabilities(scores[0]) and _are_probabilities(scores[-1]):
        return PROBABILITIES, 0
    for frame in range(len(scores)):
        row = scores[frame]
        if status.resting >= 0 and _count_above(row, np.float32(row[status.resting] - reach)) == 1:
            status.log_scale += row[status.resting]  # most frames are like this: blank beyond doubt
        else:
            outcome = _step(tables, search, row)
            if outcome != DONE:
                return outcome, frame
        status.frame += 1
    return DONE, len(scores)


@kernel
def conclude(tables: Tables, search: Search) -> int:
    """Leave the finished hypotheses as the candidates, with their scores in `masses`, and the beam as it is.

    Returns how many there are, or -1 if the trace needs room.
    If pruning has left none that may end here, a label or a word that is cut short is let pass.
    """
    status, nodes, has_new_words = search.status[0], search.status[0].nodes, search.status[0].has_new_words
    _begin(tables, search)
    status.keep_ratio = 0.0
    for is_lenient in False, True:
        for index in range(0 if is_lenient and (status.candidates or status.is_exact) else status.entries):
            entry = search.entries[index]
            own = prefix_of(entry)
            ending = first_ending(tables, own) if own.length else NO_ENDING
            remains = is_lenient or (tables.states[entry.state].may_end and (ending != NO_ENDING or own.length == 0))
            while remains:
                prefix, word_gain = own, 0.0
                if ending != NO_ENDING:
                    prefix, word_gain = end_word(tables, search, own, ending)
                prefix, gain = end_sentence(tables, search, prefix)
                offer(search, prefix, 0, entry.mass * _factor(word_gain + gain))
                ending = next_ending(tables, ending)
                remains = ending != NO_ENDING
    prune(search)
    status.has_new_words = has_new_words
    if status.nodes >= len(search.trace):
        status.nodes = nodes
        return -1
    for index in range(status.candidates):
        search.masses[index] = status.log_scale + np.log(search.candidates[index].mass)
    return int(status.candidates)
