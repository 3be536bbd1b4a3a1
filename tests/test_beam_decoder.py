"""`BeamDecoder`, against every path enumerated and scored by the definitions."""

import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from backoff import random_model, sentence_score, write_model
from enumeration import collapse
from hypothesis import given
from hypothesis import strategies as st

from asrkit import BeamDecoder
from asrkit.errors import AsrkitError
from asrkit.search import decoder as decoder_module
from asrkit.search.vocabulary import LETTER_COST, UNKNOWN_WORD

seeds, lengths = st.integers(0, 10_000), st.integers(0, 5)
WIDE = 5000
LETTERS, PIECES, PHONES = ["_", "a", "b", "|"], ["_", "▁a", "b", "▁ab"], ["_", "AA", "B", "K"]
ENGLISH = ["_", "|", *"abcdefghijklmnopqrstuvwxyz'"]
WEIGHTS = {"lm_weight": 0.7, "word_bonus": 0.4}
each_alphabet = pytest.mark.parametrize("tokens", [LETTERS, PIECES, PHONES], ids=["letters", "pieces", "phones"])


def random_log_probs(seed, frames, vocabulary, peakiness=0.5):
    drawn = np.random.default_rng(seed).dirichlet(np.full(vocabulary, peakiness), frames)
    return np.log(drawn.reshape(frames, vocabulary) + 1e-30).astype(np.float32)


def labellings(log_probs, blank=0):
    totals = {}
    for path in itertools.product(range(log_probs.shape[1]), repeat=len(log_probs)):
        labels, score = tuple(collapse(path, blank)), sum(float(row[c]) for row, c in zip(log_probs, path, strict=True))
        totals[labels] = np.logaddexp(totals.get(labels, -np.inf), score)
    return totals


def text_of(labels, tokens):
    written = ("" if tokens is not PHONES else " ").join(tokens[label] for label in labels)
    return " ".join(written.replace("|", " ").replace("▁", " ").split())


def summed(pairs):
    totals = {}
    for text, score in pairs:
        totals[text] = np.logaddexp(totals.get(text, -np.inf), score)
    return totals


def texts(log_probs, tokens):
    return summed((text_of(labels, tokens), score) for labels, score in labellings(log_probs).items())


def assert_scores(hypotheses, expected, field="score"):
    assert {found.text: getattr(found, field) for found in hypotheses} == pytest.approx(expected, abs=1e-4)
    assert [found.score for found in hypotheses] == sorted((found.score for found in hypotheses), reverse=True)
    assert len(hypotheses) == len(expected)


def fused(model, words, unknown_cost):
    """What the LM adds, with WEIGHTS."""
    unknown = sum(unknown_cost(word) - math.log(10) * model["<unk>",][0] for word in words if (word,) not in model)
    return 0.7 * (sentence_score(model, words) + unknown) + 0.4 * len(words)


def spoken(text, tokens=ENGLISH, doubts=()):
    """Each character takes a frame, and then a blank does. A doubt is (place, another character, its share)."""
    frames = np.full((2 * len(text), len(tokens)), 1e-7)
    frames[1::2, 0] = 1
    for place, character in enumerate(text.replace(" ", "|")):
        frames[2 * place, tokens.index(character)] = 1
    for place, character, share in doubts:
        frames[2 * place] *= 1 - share
        frames[2 * place, tokens.index(character)] = share
    return np.log(frames)


def unigrams(path, **scores):
    marks = {("<s>",): (-99, 0), ("</s>",): (-1, 0)}
    return write_model(path, marks | {(word,): (score, 0) for word, score in scores.items()})


@each_alphabet
@given(seeds, lengths)
def test_a_wide_beam_equals_enumeration(tokens, seed, frames):
    log_probs = random_log_probs(seed, frames, 4)
    assert_scores(BeamDecoder(tokens, beam=WIDE).decode(log_probs), texts(log_probs, tokens))


@given(seeds, lengths, st.integers(0, 2))
def test_the_blank_may_be_any_column(seed, frames, blank):
    log_probs, tokens = random_log_probs(seed, frames, 3), ["x", "y", "z"]
    expected = {"".join(tokens[label] for label in key): score for key, score in labellings(log_probs, blank).items()}
    assert_scores(BeamDecoder(tokens, blank, beam=100).decode(log_probs), expected)


@each_alphabet
@given(seeds, lengths, st.integers(1, 4))
def test_with_a_language_model_it_equals_enumeration(tmp_path_factory, tokens, seed, frames, order):
    model = random_model(seed, ["AA", "B"] if tokens is PHONES else ["a", "ab", "b", "bab"], order)
    lm, log_probs = write_model(tmp_path_factory.getbasetemp() / "lm", model), random_log_probs(seed, frames, 4)
    found, acoustic = BeamDecoder(tokens, lm=lm, beam=WIDE, **WEIGHTS).decode(log_probs), texts(log_probs, tokens)

    def unknown_cost(word):
        return UNKNOWN_WORD - LETTER_COST * (1 if tokens is PHONES else len(word))

    assert_scores(found, {text: score + fused(model, text.split(), unknown_cost) for text, score in acoustic.items()})
    assert_scores(found, acoustic, "acoustic_score")
    assert_scores(found, {text: sentence_score(model, text.split()) for text in acoustic}, "lm_score")


@pytest.mark.parametrize("tokens", [LETTERS, PIECES], ids=["letters", "pieces"])
@given(seeds, lengths)
def test_a_model_over_tokens_ranks_a_text_by_its_best_spelling(tmp_path_factory, tokens, seed, frames):
    model, log_probs, expected = random_model(seed, tokens[1:], 3), random_log_probs(seed, frames, 4), {}
    for labels, score in labellings(log_probs).items():
        text, total = text_of(labels, tokens), score + fused(model, [tokens[label] for label in labels], None)
        expected[text] = max(expected.get(text, -np.inf), total)
    lm = write_model(tmp_path_factory.getbasetemp() / "lm", model)
    assert_scores(BeamDecoder(tokens, lm=lm, beam=WIDE, **WEIGHTS).decode(log_probs), expected)


@given(seeds, lengths)
def test_with_a_lexicon_of_phones_it_equals_enumeration(tmp_path_factory, seed, frames):
    lexicon = {"a": ["AA", "AA K"], "be": ["B"], "bee": ["B"], "cab": ["K AA B"], "back": ["B AA K"]}

    pronounced = [(word, sounds.split()) for word in lexicon for sounds in lexicon[word]]

    def readings(phones):
        yield from [[]] * (not phones)
        for word, sounds in pronounced:
            if phones[: len(sounds)] == sounds:
                yield from ([word, *rest] for rest in readings(phones[len(sounds) :]))

    model, log_probs = random_model(seed, list(lexicon)[:-1], 2), random_log_probs(seed, frames, 4)
    expected = summed(
        (" ".join(words), score + fused(model, words, lambda word: UNKNOWN_WORD))
        for labels, score in labellings(log_probs).items()
        for words in readings([PHONES[label] for label in labels])
    )
    lm = write_model(tmp_path_factory.getbasetemp() / "lm", model)
    assert_scores(BeamDecoder(PHONES, lm=lm, lexicon=lexicon, beam=WIDE, **WEIGHTS).decode(log_probs), expected)


@pytest.mark.parametrize("tokens", [LETTERS, PIECES], ids=["letters", "pieces"])
@given(seeds, lengths)
def test_a_word_list_keeps_only_its_own_texts(tokens, seed, frames):
    log_probs, words = random_log_probs(seed, frames, 4), {"ab", "b", "abb"}
    expected = {text: score for text, score in texts(log_probs, tokens).items() if words.issuperset(text.split())}
    assert_scores(BeamDecoder(tokens, lexicon=words, beam=WIDE).decode(log_probs), expected)


@each_alphabet
@given(seeds, st.integers(0, 6), st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=3), min_size=1, max_size=4))
def test_only_whole_hotwords_earn_their_bonus(tokens, seed, frames, numbers):
    words = PHONES[1:] if tokens is PHONES else ["a", "ab", "b"]
    phrases, log_probs = {tuple(words[n] for n in phrase) for phrase in numbers}, random_log_probs(seed, frames, 4)

    def bonus(said):
        runs = (tuple(said[start:end]) for start, end in itertools.combinations(range(len(said) + 1), 2))
        return sum(0.6 * len("".join(run)) for run in runs if run in phrases)

    decoder = BeamDecoder(tokens, hotwords=map(" ".join, phrases), hotword_bonus=0.6, beam=WIDE)
    expected = {text: score + bonus(text.split()) for text, score in texts(log_probs, tokens).items()}
    assert_scores(decoder.decode(log_probs), expected)


@pytest.fixture(scope="module")
def decoders(tmp_path_factory):
    lm = write_model(tmp_path_factory.mktemp("lm") / "lm", random_model(0, ["a", "ab", "b", "bab"], 3))
    options = [{}, {"lm": lm, "hotwords": ["ab b"]}, {"lm": lm, "lexicon": ["a", "bab", "b"]}]
    return [BeamDecoder(LETTERS, beam=beam, **chosen) for beam in (1, 8) for chosen in options]


@given(seeds, st.sampled_from([0.03, 0.2, 1.0]), st.lists(st.integers(0, 120), max_size=6))
def test_chunks_make_no_difference(decoders, seed, peakiness, cuts):
    log_probs = random_log_probs(seed, 120, 4, peakiness)
    for decoder in decoders:
        stream = decoder.stream()
        for start, end in itertools.pairwise([0, *sorted(cuts), 120]):
            stream.feed(log_probs[start:end])
            so_far = stream.finish()
        assert so_far == decoder.decode(log_probs)
        assert 1 <= len({found.text for found in so_far}) == len(so_far) <= decoder.beam


@given(seeds, st.sampled_from([0.03, 1.0]))
def test_tidying_the_trace_makes_no_difference(decoders, seed, peakiness):
    log_probs = random_log_probs(seed, 150, 4, peakiness)
    for decoder in decoders:
        expected = list(decoder.decode(log_probs))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(decoder_module, "_FIRST_TRACE_NODES", 2)
            assert decoder.decode(log_probs) == expected


@given(seeds, st.integers(1, 5))
def test_a_narrow_beam_never_overrates_its_best(seed, beam):
    log_probs = random_log_probs(seed, 30, 4)
    best = BeamDecoder(PHONES, beam=beam).decode(log_probs)[0]
    labels = torch.tensor([PHONES.index(phone) for phone in best.text.split()])
    exact = -torch.nn.functional.ctc_loss(torch.tensor(log_probs), labels, (30,), (len(labels),), reduction="sum")
    assert best.score <= exact + 1e-4


def test_old_doubts_do_not_fill_the_beam_and_still_make_the_list(tmp_path):
    """Each `the` might be `she`, which leaves 2 ** 40 texts. Only the LM, a word later, can settle the last doubt."""
    text = "the cat " * 40 + "bat sat"
    doubts = [(8 * place, "s", 0.45 - place / 1000) for place in range(40)] + [(320, "c", 0.2)]
    model = {(word,): (-1, 0) for word in ["<s>", "</s>", "the", "she", "cat", "bat"]}
    model |= {("sat",): (-4, 0), ("cat", "sat"): (-0.1, 0)}
    decoder = BeamDecoder(ENGLISH, lm=write_model(tmp_path / "lm", model), beam=6)
    found, best = decoder.decode(spoken(text, doubts=doubts)), text.replace("bat", "cat")
    assert [hypothesis.text for hypothesis in found[:4]] == [best] + [
        f"{best[:at]}s{best[at + 1 :]}" for at in (0, 8, 16)
    ]
    assert found[1].score - found[0].score == pytest.approx(math.log(0.45 / 0.55), abs=1e-4)
    assert found[3].lm_score == pytest.approx(sentence_score(model | {("<unk>",): (-9, 0)}, found[3].text.split()))


def test_words_have_their_frames_and_confidences():
    log_probs = spoken(" hi  you", doubts=[(2, "e", 0.4)])
    log_probs[15] = log_probs[14]  # the last letter lasts two frames
    expected = [("hi", 2, 5, pytest.approx(0.8, abs=1e-4)), ("you", 10, 16, pytest.approx(1, abs=1e-4))]
    assert BeamDecoder(ENGLISH).decode(log_probs)[0].words == expected
    assert BeamDecoder(ENGLISH).decode(torch.tensor(log_probs + 7, requires_grad=True))[0].words == expected


def test_homophones_are_settled_by_their_neighbours(tmp_path):
    (tmp_path / "lexicon").write_text("TWO  T UW1\nTOO  T UW1\nME  M IY1\nMEN  M EH1 N\nMEN(2)  M IH0 N\n")
    tokens = ["_", "t", "uw", "m", "iy", "eh", "ih", "n", "sil"]
    model = {(word,): (-2, 0) for word in ["<s>", "</s>", "two", "too", "me", "men"]}
    lm = write_model(tmp_path / "lm", model | {("two", "men"): (-0.1, 0), ("me", "too"): (-0.1, 0)})
    frames = [tokens.index(phone) for phone in "sil t uw m ih n sil m iy t uw".split()]
    decoder = BeamDecoder(tokens, lm=lm, lexicon=tmp_path / "lexicon")
    words = decoder.decode(np.log(np.eye(len(tokens))[frames] + 1e-6))[0].words
    assert [word[:3] for word in words] == [("TWO", 1, 3), ("MEN", 3, 6), ("ME", 7, 9), ("TOO", 9, 11)]


def test_a_lexicon_overrules_a_confident_misspelling():
    assert BeamDecoder(ENGLISH, lexicon=["the", "cat"]).decode(spoken("the kat"))[0].text == "the cat"


def test_a_lexicon_may_spell_words_in_the_models_tokens():
    lexicon = {"AT&T": "a t n t |", "cat": [["c", "a", "t", "|"], ["k", "a", "t", "|"]]}
    assert BeamDecoder(ENGLISH, lexicon=lexicon).decode(spoken("kat atnt"))[0].text == "cat AT&T"


@pytest.mark.parametrize("tokens_case", [str.lower, str.upper])
@pytest.mark.parametrize("lm_case", [str.lower, str.upper, str.title])
def test_case_and_apostrophes_do_not_matter(tmp_path, tokens_case, lm_case):
    log_probs = spoken("it's a kat", doubts=[(7, "c", 0.3)])
    plain = BeamDecoder(ENGLISH, lm=unigrams(tmp_path / "plain", **{"it's": -1, "a": -1, "cat": -1}))
    other = unigrams(tmp_path / "other", **{lm_case(word): -1 for word in ["it’s", "a", "cat"]})
    found = BeamDecoder([tokens_case(token) for token in ENGLISH], lm=other).decode(log_probs)[0]
    assert (found.text, found.score) == (tokens_case("it's a cat"), pytest.approx(plain.decode(log_probs)[0].score))


def test_a_model_with_both_cases_keeps_them(tmp_path):
    tokens, doubts = [*ENGLISH, "C", "K"], [(0, "C", 0.3)]
    decoder = BeamDecoder(tokens, lm=unigrams(tmp_path / "lower", cat=-1))
    assert decoder.decode(spoken("Kat", tokens, doubts))[0].text == "Cat"
    decoder = BeamDecoder(tokens, lm=unigrams(tmp_path / "cased", Cat=-1, cat=-3))
    assert decoder.decode(spoken("cat", tokens, doubts))[0].text == "Cat"


def test_a_hotword_that_the_lm_lacks_wins_a_doubt(tmp_path):
    lm, log_probs = unigrams(tmp_path / "lm", call=-1, came=-3), spoken("call came", doubts=[(5, "k", 0.3)])
    assert BeamDecoder(ENGLISH, lm=lm).decode(log_probs)[0].text == "call came"
    assert BeamDecoder(ENGLISH, lm=lm, hotwords=["Kame"]).decode(log_probs)[0].text == "call kame"
    assert BeamDecoder(ENGLISH, lm=lm, hotwords=["kamel", "kame here"]).decode(log_probs)[0].text == "call came"
    assert BeamDecoder(ENGLISH, lexicon=["call", "came"], hotwords="Kame").decode(log_probs)[0].text == "call Kame"


def test_words_that_cannot_be_spelt_are_named(tmp_path, capsys):
    with pytest.raises(AsrkitError, match=r"cannot spell 99% of the running words of .*lm, such as кот"):
        BeamDecoder(ENGLISH, lm=unigrams(tmp_path / "lm", кот=-1, ok=-3))
    with pytest.raises(AsrkitError, match="needs a lexicon"):
        BeamDecoder(PHONES, lm=unigrams(tmp_path / "lm", cat=-1, b=-2))
    with pytest.raises(AsrkitError, match="the lexicon lacks"):
        BeamDecoder(PHONES, lm=unigrams(tmp_path / "lm", cat=-1), lexicon={"cab": "K AA B"})
    with pytest.raises(AsrkitError, match="cannot spell 1 of the lexicon's 1 words: cat"):
        BeamDecoder(PHONES, lexicon={"cat": "K AE T"})
    with pytest.raises(AsrkitError, match="the lexicon lacks cat"):
        BeamDecoder(PHONES, lexicon={"cab": "K AA B"}, hotwords=["cat"])
    BeamDecoder(ENGLISH, hotwords=["r2d2", "yoda"])
    assert "1 hotwords cannot be used, since the model cannot spell r2d2" in capsys.readouterr().err


def test_a_pretrained_vocabulary_as_it_comes():
    tokens = {"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "|": 4, "A": 6, "B": 5}
    assert BeamDecoder(tokens).decode(np.log(np.eye(7)[[1, 6, 4, 4, 5, 0, 5, 2]] + 1e-6))[0].text == "A BB"


@pytest.mark.parametrize(
    ("log_probs", "message"),
    [
        (np.zeros((3, 5)), r"shape \(frames, 4\)"),
        (np.zeros((1, 3, 4)), r"shape \(frames, 4\)"),
        (np.full((3, 4), 0.25), "give their logarithms"),
        ([[0, -30, -30, -30]] * 4 + [[0, -30, np.nan, -30]], "frame 4 of log_probs holds NaN"),
        ([[np.nan] * 4], "frame 0 of log_probs holds NaN"),
        ([[0, np.inf, 0, 0]], "NaN or infinity"),
    ],
)
def test_bad_scores_are_refused(log_probs, message):
    with pytest.raises(ValueError, match=message):
        BeamDecoder(LETTERS, beam=1).decode(log_probs)


@pytest.mark.parametrize(
    "options", [{"blank": 4}, {"beam": 0}, {"topology": "other"}, {"lm_weight": -1}, {"word_bonus": math.nan}]
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BeamDecoder(LETTERS, **options)


def test_scores_of_minus_infinity_and_ties():
    never = -np.inf
    assert [found.text for found in BeamDecoder(LETTERS).decode([[never, 0, never, never]])] == ["a"]
    assert not BeamDecoder(LETTERS).decode([[never] * 4, [0, -1, -1, -1]])
    assert len(BeamDecoder(ENGLISH, beam=3).decode(np.full((50, len(ENGLISH)), -3.0))) == 3


def test_results_can_cross_to_another_process():
    found = BeamDecoder(LETTERS).decode(random_log_probs(0, 20, 4))
    assert pickle.loads(pickle.dumps(found)) == found


def test_threads_share_a_decoder(decoders):
    batch = [random_log_probs(seed, 300, 4) for seed in range(20)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decoders[-1].decode, batch)) == [decoders[-1].decode(item) for item in batch]
