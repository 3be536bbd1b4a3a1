"""The arrays that the beam search works on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.kernels import Record, Records, inlined


def _dtype(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# A state of the topology. The first of them are its columns, in order. Absent neighbours are -1.
STATE = _dtype(column="i4", next_column="i4", next_state="i4", may_leave="?", may_end="?")
# What a column means to the text. Only a label's first column `starts` it. `opens` says that a word may begin with
# the label, and `continues` that it may be inside one. A hash h of a word's start becomes h * shift + its own.
COLUMN = _dtype(
    written_shift="u8",
    written="u8",
    spelling_shift="u8",
    spelling="u8",
    length="i4",
    lm_word="i4",
    surcharge="f4",
    starts="?",
    opens="?",
    continues="?",
    is_filler="?",
)
# The start of one or more known words, by its spelling. `ending` heads the list of the words spelt just so, or is -1.
STEM = _dtype(key="u8", log_probability="f4", hotword_bonus="f4", ending="i4")
# A surcharge turns the LM's score for <unk> into that of one particular word.
ENDING = _dtype(word="i4", lm_word="i4", hot_word="i4", surcharge="f4", next="i4")
SETTINGS = _dtype(
    keep_ratio="f8",  # of the best entry's mass
    token_margin="f8",
    label_penalty="f8",
    lm_weight="f8",
    word_bonus="f8",
    unknown_surcharge="f8",
    unknown_log_probability="f8",
    symbol_cost="f8",
    unknown="i4",
    sentence_end="i4",
    scores_words="?",
    scores_tokens="?",
    has_hotwords="?",
    has_stems="?",
    is_closed="?",
)

# The paths that spell one prefix and stand in one state. `mass` is their probability with the prefix's LM score and
# bonuses, divided by the best entry's.
ENTRY = _dtype(
    mass="f8",
    history="u8",
    last_word="u8",
    written="u8",
    spelling="u8",
    promise="f8",
    length="i4",
    stem="i4",
    lm_state="i4",
    hot_state="i4",
    node="i4",
    state="i4",
    slot="i4",
)
PLACE = _dtype(key="u8", entry="i8")
ACTIVE = _dtype(probability="f8", column="i8")
# The trace is a lattice, stored backwards. A node's `frame` is either its frame or one of the kinds below.
#   frame: `item` is the column and `score` its log-probability. Fillers leave no node.
#   WORD: one ends; `item` is its place in the vocabulary. `score` is the LM's, and `gain` all that was added.
#   SCORED: the same for a token or the sentence's end.
#   JOIN: the history `item` leads here too, `score` nats lower.
NODE = _dtype(parent="i4", frame="i4", item="i4", score="f4", gain="f4")
WORD, SCORED, JOIN = -1, -2, -3
STATUS = _dtype(
    log_scale="f8",  # the best entry's score
    best="f8",  # of the candidates so far
    floor="f8",
    keep_ratio="f8",
    frame="i8",
    entries="i8",
    candidates="i8",
    nodes="i8",
    resting="i8",  # the filler's column if every entry is in it, or -1
    is_exact="?",  # nothing has been pruned yet
    has_new_words="?",
)


class Tables(NamedTuple):
    """What a decoder knows. Searches only read it."""

    settings: Records  # (1,)
    states: Records
    columns: Records
    stems: Records
    endings: Records
    lm: Records
    hotwords: Records


class Search(NamedTuple):
    """One utterance's search."""

    status: Records  # (1,)
    entries: Records  # the beam, with its best first
    candidates: Records  # for the next beam
    places: Records  # finds a candidate by its prefix and state
    masses: NDArray[np.float64]  # scratch
    active: Records  # scratch: the frame's likely columns
    trace: Records


class Prefix(NamedTuple):
    """An entry's text, as a kernel holds it in registers."""

    history: np.uint64  # a hash of the finished words
    last_word: np.uint64
    written: np.uint64  # a hash of the unfinished word
    spelling: np.uint64  # the same, as the vocabulary would have it
    promise: float  # what the unfinished word has been given in advance, in nats
    length: int
    stem: int  # -1 if no known word starts so
    lm_state: int
    hot_state: int
    node: int


@inlined
def prefix_of(entry: Record) -> Prefix:
    counts = np.int64(entry.length), np.int64(entry.stem), np.int64(entry.lm_state), np.int64(entry.hot_state)
    hashes = entry.history, entry.last_word, entry.written, entry.spelling
    return Prefix(*hashes, entry.promise, *counts, np.int64(entry.node))  # type: ignore[arg-type]


@inlined
def store(entry: Record, prefix: Prefix, state: int, mass: float) -> None:
    entry.history, entry.last_word, entry.written, entry.spelling, entry.promise = prefix[:5]
    entry.length, entry.stem, entry.lm_state, entry.hot_state, entry.node = prefix[5:]
    entry.state, entry.mass = state, mass


@inlined
def add_node(search: Search, parent: int, frame: int, item: int, score: float, gain: float) -> int:
    """Past the trace's end it only counts, and the caller does the frame again with more room."""
    status = search.status[0]
    node = search.trace[min(status.nodes, len(search.trace) - 1)]
    node.parent, node.frame, node.item, node.score, node.gain = parent, frame, item, score, gain
    status.nodes += 1
    return int(status.nodes - 1)
