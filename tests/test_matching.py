"""Which words were spoken and roughly when, on scores with known speech planted in them."""

import random
import string
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from asrkit.alignment import anchors
from asrkit.alignment.cutting import LONGEST_SECONDS, excerpts
from asrkit.alignment.draft import Draft
from asrkit.alignment.matching import Matcher
from asrkit.alignment.script import Speller
from asrkit.ctc.topology import Topology
from asrkit.recognition.recordings import Recording
from asrkit.records import SPACE
from asrkit.text.units import BLANK, Units

UNITS = Units("characters", [BLANK, SPACE, "'", *string.ascii_lowercase])
SHIFT, PAUSE = 0.02, 20
MODEL = SimpleNamespace(units=UNITS, topology=Topology(29), has_spikes=True, frame_shift=SHIFT, frame_offset=0.0)


def sentences(count, seed):
    choose = random.Random(seed)
    return [
        " ".join(
            "".join(choose.choices(string.ascii_lowercase, k=choose.randint(2, 8)))
            for _ in range(choose.randint(5, 12))
        )
        for _ in range(count)
    ]


def speak(said, wrong=0.0):
    """Scores with a spike every third frame, and when each sentence's words start."""
    generator, path, starts = np.random.default_rng(0), [], []
    for sentence in said:
        path += [0] * PAUSE
        starts.append([])
        for word in sentence.split():
            starts[-1].append(len(path) * SHIFT)
            for letter in word:
                path += [generator.integers(3, 29) if generator.random() < wrong else UNITS.ids[letter], 0, 0]
            path += [UNITS.ids[SPACE], 0]
    logits = generator.normal(size=(len(path), 29)) + 14 * np.eye(29)[path]
    return (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).astype(np.float16), starts


def aligned(log_probs, lines, is_english=False, lexicon=None, is_complete=False):
    tokens = Speller(UNITS, lexicon or {}, is_english).script([line.split() for line in lines])
    recording = Recording(Path("planted"), seconds=len(log_probs) * SHIFT)
    return Draft(recording, tokens, Matcher(MODEL, is_complete).match(log_probs, tokens), MODEL).result(is_english)


def assert_starts(result, expected, share=1.0):
    """`expected` has None for a word that was not spoken."""
    right = [
        word.start is None if start is None else word.start is not None and abs(word.start - start) < 0.1
        for word, start in zip(result.words, expected, strict=True)
    ]
    assert np.mean(right) >= share


def test_tokens_come_back_as_written_with_the_times_of_their_readings():
    text = "“Dr. Lee paid $1,250 — naïve! — on the 3rd, [music] in 1999; don’t lose AB1234 &  cafe\u0301."
    said = "doctor|lee|paid|twelve hundred fifty dollars||naive||on|the|third||in|nineteen ninety nine|don't|lose"
    parts = [*said.split("|"), "a bee twelve thirty four", "and", "cafe"]
    log_probs, (starts,) = speak([" ".join(parts)])
    result = aligned(log_probs, [text], is_english=True)
    assert [word.word for word in result.words] == text.split()
    firsts = np.cumsum([0, *(len(part.split()) for part in parts)])
    assert_starts(result, [starts[first] if part else None for part, first in zip(parts, firsts, strict=False)])
    assert (result.unspoken, result.untranscribed, result.out_of_lexicon) == ([], [], [])
    assert " ".join(phone.phone for phone in result.phones if phone.word_index == 9) == "TH ER1 D"
    cues = [line for line in result.formatted("srt").splitlines() if line and "-->" not in line and not line.isdigit()]
    assert " ".join(cues).split() == text.split()


def test_in_another_language_digits_take_whatever_was_said_and_units_stand_in():
    log_probs, (starts,) = speak(["im jahr neunzehnhundertzwolf kam er"])
    result = aligned(log_probs, ["Im Jahr 1912 kam er."])
    assert_starts(result, starts)
    assert result.words[2].end == pytest.approx(starts[3], abs=0.1)
    assert [phone.phone for phone in result.phones] == [*"imjahr", "1912", *"kamer"]


@pytest.mark.parametrize("is_english", [True, False])
def test_verse_numbers_that_were_not_read_are_missing(is_english):
    log_probs, (first, second) = speak(["in the beginning", "and the earth was void"])
    spikes = np.flatnonzero(log_probs.argmax(axis=1) > 1)
    log_probs[spikes + 1] = log_probs[spikes]  # spikes of two frames, of which a neighbour could spare one
    result = aligned(log_probs, ["1 In the beginning 33076 And the earth 2 was void. 14"], is_english)
    assert_starts(result, [None, *first, None, *second[:3], None, *second[3:], None])


def test_another_script_is_matched_in_the_models_letters():
    log_probs, (starts,) = speak(["voda byla tikhoy"])
    result = aligned(log_probs, ["Вода была тихой."])
    assert_starts(result, starts)
    assert min(word.confidence for word in result.words) > 0.6


def test_a_text_with_no_spaces_is_one_word_of_any_length(monkeypatch):
    monkeypatch.setattr(anchors, "MOST_CELLS", 300_000)
    said = [sentence.replace(" ", "") for sentence in sentences(100, seed=9)]
    log_probs, starts = speak(said)
    result = aligned(log_probs, ["。".join(said)])
    assert [word.word for word in result.words] == ["。".join(said)]
    assert "".join(phone.phone for phone in result.phones) == "".join(said)
    assert result.phones[-len(said[-1])].start == pytest.approx(starts[-1][0], abs=0.1)


def test_a_lexicon_gives_the_phones_and_what_it_lacks_is_listed():
    log_probs, (starts,) = speak(["der hund bellt"])
    result = aligned(log_probs, ["Der Hund bellt."], lexicon={"der": [["d", "eːɐ"]], "bellt": [["b", "ɛ", "l", "t"]]})
    assert_starts(result, starts)
    assert [phone.phone for phone in result.phones] == ["d", "eːɐ", "spn", "b", "ɛ", "l", "t"]
    assert result.out_of_lexicon == ["Hund"]


@pytest.mark.parametrize(("wrong", "share"), [(0.0, 1.0), (0.1, 0.98), (0.45, 0.8)])
def test_sentences_removed_and_added_are_flagged_and_move_nothing(wrong, share):
    said, foreign = sentences(120, seed=1), iter(sentences(12, seed=2))
    log_probs, starts = speak(said, wrong)
    lines, expected = [], []
    for index, sentence in enumerate(said):
        if index % 10 == 4:
            lines.append(next(foreign))
            expected += [None] * len(lines[-1].split())
        if index % 10:
            lines.append(sentence)
            expected += starts[index]
    result = aligned(log_probs, lines)
    assert_starts(result, expected, share)
    flagged = [any(start - 0.2 < times[2] < end for start, end in result.untranscribed) for times in starts]
    assert np.mean([flag == (index % 10 == 0) for index, flag in enumerate(flagged)]) >= share


@pytest.mark.parametrize("case", ["long introduction", "one chapter of a book", "the same sentence"])
def test_pieces_stay_small_however_lopsided_the_text(case, monkeypatch):
    monkeypatch.setattr(anchors, "MOST_CELLS", 300_000)
    own, other = sentences(10, seed=3), sentences(400, seed=4)
    said, lines = {
        "long introduction": (own[:5] + other[:100] + own[5:], own),
        "one chapter of a book": (own, other[:200] + own + other[200:]),
        "the same sentence": (own[:1] * 200, own[:1] * 200),
    }[case]
    cells, graphs = [], Matcher._match_piece

    def spy(self, frames, tokens, after_sentence):
        cells.append(len(frames.label) * sum(len(token.text) for token in tokens))
        return graphs(self, frames, tokens, after_sentence)

    monkeypatch.setattr(Matcher, "_match_piece", spy)
    log_probs, starts = speak(said)
    spoken = iter(times for sentence, times in zip(said, starts, strict=True) if sentence in own)
    expected = [start for line in lines for start in (next(spoken) if line in own else [None] * len(line.split()))]
    assert_starts(aligned(log_probs, lines), expected)
    assert max(cells) <= 300_000


@pytest.mark.parametrize("flatness", [1.0, 0.15])
def test_a_wholly_wrong_text_is_reported_even_by_an_unsure_model(flatness):
    log_probs = speak(sentences(8, seed=5))[0] * flatness
    log_probs -= np.logaddexp.reduce(log_probs, axis=1, keepdims=True)
    wrong = aligned(log_probs, sentences(8, seed=6))
    assert not wrong.matches
    assert {word.status for word in wrong.words} == {"missing"}
    assert wrong.untranscribed[-1].end - wrong.untranscribed[0].start > 0.9 * wrong.duration
    assert aligned(log_probs, sentences(8, seed=5)).matches
    assert {word.status for word in aligned(log_probs, sentences(8, seed=6), is_complete=True).words} == {"aligned"}


def test_an_unsure_model_still_finds_a_chapter_in_its_book():
    own, other = sentences(8, seed=5), sentences(300, seed=6)
    log_probs, starts = speak(own)
    log_probs = 0.15 * log_probs - np.logaddexp.reduce(0.15 * log_probs, axis=1, keepdims=True)
    result = aligned(log_probs, other[:150] + own + other[150:])
    assert [word.start for word in result.word_intervals] == pytest.approx(np.concatenate(starts), abs=0.1)


def test_confidence_ranks_wrong_words_below_right_ones():
    log_probs, _ = speak(["the cat sat on a category of mats"])
    confidence = {
        word.word: word.confidence
        for word in aligned(log_probs, ["the cot sat on a cat of mats"], is_complete=True).words
    }
    assert max(confidence["cot"], confidence["cat"]) < 0.7 < confidence["sat"] == pytest.approx(1, abs=0.01)


def test_excerpts_hold_only_text_that_was_spoken_in_them():
    said = sentences(30, seed=7)
    log_probs, starts = speak(said)
    lines = [f"{sentence}." for sentence in said]
    lines[5], lines[12] = sentences(1, seed=8)[0], " ".join(["zzzzzz", *lines[12].split()[1:]])
    del lines[20]
    kept = [excerpt for excerpt in excerpts(aligned(log_probs, lines)) if excerpt.is_sure]
    timed = [
        pair for sentence, times in zip(said, starts, strict=True) for pair in zip(sentence.split(), times, strict=True)
    ]
    for start, end, words, _ in kept:
        assert [word.rstrip(".") for word in words] == [word for word, time in timed if start <= time < end]
        assert end - start <= LONGEST_SECONDS
    assert sum(len(excerpt.words) for excerpt in kept) > 0.85 * len(timed)
    assert np.mean([excerpt.words[-1].endswith(".") for excerpt in kept]) > 0.8
