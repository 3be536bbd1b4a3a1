"""A topology's states and columns, in the form that the beam search reads."""

import numpy as np

from asrkit.ctc.topology import Topology
from asrkit.kernels import Records
from asrkit.search.beam_state import COLUMN, STATE
from asrkit.search.spellings import SILENCES
from asrkit.search.stems import hash_step
from asrkit.search.vocabulary import LETTER_COST, Vocabulary


def state_table(topology: Topology) -> Records:
    """A state for each column, then the one before the first frame, then the silence that ends an utterance."""
    start, closing, required = topology.outputs, topology.outputs + 1, topology.required
    states = np.zeros(topology.outputs + 2, STATE)
    states["column"], states["next_state"] = np.arange(len(states)), -1
    states["may_leave"] = states["may_end"] = True
    own = topology.columns[topology.labels]
    states["may_leave"][own[:, : required - 1]] = states["may_end"][own[:, : required - 1]] = False
    states["next_state"][own[:, :-1]] = own[:, 1:]
    filler = topology.columns[topology.blank, -1] if topology.has_filler else -1
    states[start], states[closing] = (-1, -1, filler, True, True), (filler, -1, -1, False, True)
    if topology.has_filler and not topology.has_blanks:
        states["next_state"][own[:, required - 1]] = closing
    states["next_column"] = np.where(states["next_state"] >= 0, states["column"][states["next_state"]], -1)
    return states


def column_table(topology: Topology, vocabulary: Vocabulary) -> tuple[Records, list[str]]:
    """Also returns what each column writes."""
    alphabet, speller = vocabulary.alphabet, vocabulary.speller
    columns, pieces = np.zeros(topology.outputs, COLUMN), [""] * topology.outputs
    columns["is_filler"] = topology.label_of_column == topology.blank
    tokens = [alphabet.tokens[label] for label in topology.labels]
    lm_words = vocabulary.find_in_lm(tokens if vocabulary.scores_tokens else []).tolist() or [0] * len(tokens)
    for column, token, lm_word in zip(topology.columns[topology.labels, 0].tolist(), tokens, lm_words, strict=True):
        piece, spelling, opens = alphabet.piece(token), speller.of_token(token), alphabet.opens_word(token)
        if speller.by_sound and token.lower() in SILENCES and spelling not in vocabulary.sounds:
            piece = spelling = ""
        is_unknown = vocabulary.lm is not None and lm_word == vocabulary.lm.unknown
        surcharge = (vocabulary.unknown_surcharge - LETTER_COST) * is_unknown
        continues = bool(piece) if speller.by_sound else not opens
        hashes = *hash_step(chr(column) if speller.by_sound and piece else piece), *hash_step(spelling)
        columns[column], pieces[column] = (
            (*hashes, len(piece), lm_word, surcharge, True, opens, continues, False),
            piece,
        )
    return columns, pieces
