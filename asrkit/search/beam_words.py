"""How a prefix's score changes as its words grow and end. Gains are in nats."""

import numpy as np

from asrkit.kernels import Record, inlined, mix, slot_of
from asrkit.search.beam_state import SCORED, WORD, Prefix, Search, Tables, add_node
from asrkit.search.language_model import LN10
from asrkit.search.ngram_table import follow

UNLISTED = -1  # in place of an ending, for a word that the vocabulary lacks
NO_ENDING = -2
ORDINARY_WORD = 0  # to the hotwords' table, any word that is in none of them
_EMPTY = np.uint64(0)


@inlined
def extend(tables: Tables, search: Search, prefix: Prefix, column: int) -> tuple[Prefix, float]:
    """Add a label to the unfinished word. The gain is -inf if the lexicon forbids that.

    The word is promised the probability of all the words that start so, which lets the LM prune before it ends.
    """
    settings, token = tables.settings[0], tables.columns[column]
    written = prefix.written * token.written_shift + token.written
    spelling = prefix.spelling * token.spelling_shift + token.spelling
    length, stem, promise = prefix.length + token.length, prefix.stem, prefix.promise
    if settings.has_stems and token.length:
        if stem >= 0 or prefix.length == 0:
            stem = slot_of(tables.stems, spelling)
            stem = stem if tables.stems[stem].key else -1
        expected = -np.inf if settings.is_closed else settings.unknown_log_probability - settings.symbol_cost * length
        promise = 0.0 if settings.scores_tokens else settings.word_bonus
        if stem >= 0:
            expected = max(expected, tables.stems[stem].log_probability)
            promise += tables.stems[stem].hotword_bonus
        elif settings.is_closed:
            return prefix, -np.inf
        if settings.scores_words:
            promise += settings.lm_weight * expected
    gain, history, lm_state, node = promise - prefix.promise, prefix.history, prefix.lm_state, prefix.node
    if settings.scores_tokens:
        score, lm_state = follow(tables.lm, lm_state, token.lm_word)
        added = settings.lm_weight * (LN10 * score + token.surcharge) + settings.word_bonus
        # Two spellings of one text have different scores now, so they stay apart.
        history, node = mix(history, column), add_node(search, node, SCORED, 0, LN10 * score, added)
        gain += added
    hashes = history, prefix.last_word, written, spelling
    return Prefix(*hashes, promise, length, stem, lm_state, prefix.hot_state, node), gain


@inlined
def first_ending(tables: Tables, prefix: Prefix) -> int:
    if prefix.stem >= 0 and tables.stems[prefix.stem].ending >= 0:
        return int(tables.stems[prefix.stem].ending)
    return NO_ENDING if tables.settings[0].is_closed else UNLISTED


@inlined
def next_ending(tables: Tables, ending: int) -> int:
    return int(tables.endings[ending].next) if ending >= 0 and tables.endings[ending].next >= 0 else NO_ENDING


@inlined
def end_word(tables: Tables, search: Search, prefix: Prefix, ending: int) -> tuple[Prefix, float]:
    """Trade the unfinished word's promise for its true score."""
    settings: Record = tables.settings[0]
    if ending == UNLISTED:
        word, lm_word, hot_word = UNLISTED, settings.unknown, ORDINARY_WORD
        surcharge = settings.unknown_surcharge - settings.symbol_cost * prefix.length
    else:
        listed = tables.endings[ending]
        word, lm_word, hot_word, surcharge = listed.word, listed.lm_word, listed.hot_word, listed.surcharge
    score, lm_state, hot_state = 0.0, prefix.lm_state, prefix.hot_state
    added = 0.0 if settings.scores_tokens else settings.word_bonus
    if settings.scores_words:
        score, lm_state = follow(tables.lm, lm_state, lm_word)
        added += settings.lm_weight * (LN10 * score + surcharge)
    if settings.has_hotwords:
        bonus, hot_state = follow(tables.hotwords, hot_state, hot_word)
        added += bonus
    identity = mix(_EMPTY if settings.is_closed else prefix.written, word - UNLISTED)  # pronunciations are one word
    node = add_node(search, prefix.node, WORD, word, LN10 * score, added)
    search.status[0].has_new_words = True
    hashes = mix(prefix.history, identity), identity, _EMPTY, _EMPTY
    return Prefix(*hashes, 0.0, 0, -1, lm_state, hot_state, node), added - prefix.promise


@inlined
def end_sentence(tables: Tables, search: Search, prefix: Prefix) -> tuple[Prefix, float]:
    """Score </s>, and take back what an unfinished word or phrase was given."""
    settings, score = tables.settings[0], 0.0
    if settings.sentence_end >= 0:
        score = LN10 * follow(tables.lm, prefix.lm_state, settings.sentence_end)[0]
    added = settings.lm_weight * score
    if settings.has_hotwords:
        added += follow(tables.hotwords, prefix.hot_state, ORDINARY_WORD)[0]
    node = add_node(search, prefix.node, SCORED, 0, score, added)
    return Prefix(prefix.history, _EMPTY, _EMPTY, _EMPTY, 0.0, 0, -1, 0, 0, node), added - prefix.promise
