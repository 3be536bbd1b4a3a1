"""Reading, estimating and caching n-gram models."""

import gzip
import itertools
import math
import os
import re
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from backoff import arpa_text, random_model, read_model, sentence_score, word_score, write_model
from hypothesis import given
from hypothesis import strategies as st

import asrkit
from asrkit.errors import AsrkitError
from asrkit.search import language_model, model_cache
from asrkit.stages.lm import lm_from_text

WORDS = ["a", "naïve", "1.5", "#"]
MODEL = random_model(0, WORDS, 3)
TEXT = arpa_text(MODEL)
SENTENCES = [list(words) for length in range(4) for words in itertools.product([*WORDS, "new"], repeat=length)]
PREAMBLE = "Written by a toolkit. It begins at the \\data\\ mark:\nngram 1=nr\n\\1-grams:\np_1 wd_1 bo_wt_1\n\n"


def oracle(is_present, name):
    if not is_present:
        (pytest.fail if os.environ.get("ASRKIT_REQUIRE_ORACLES") else pytest.skip)(f"needs {name}")


@pytest.fixture
def kenlm():
    try:
        import kenlm
    except ImportError:
        oracle(False, "kenlm")
    return kenlm


def scores(lm, sentences=SENTENCES):
    return [lm.score(" ".join(words)) for words in sentences]


def expected_scores(model, sentences=SENTENCES):
    return pytest.approx([sentence_score(model, words) for words in sentences], abs=1e-4)


def markov_text(seed, sentences, size):
    """Each word has its own few likely followers, so that longer n-grams carry information."""
    random = np.random.default_rng(seed)
    steps = [random.zipf(1.6, random.integers(1, 12)) for _ in range(sentences)]
    return [[f"w{word}" for word in itertools.accumulate(row, lambda a, b: (7 * (a % 5) + b) % size)] for row in steps]


def write_text(path, sentences):
    path.write_text("".join(" ".join(words) + "\n" for words in sentences), encoding="utf-8")
    return path


@given(st.integers(0, 1000), st.integers(1, 5))
def test_scores_follow_the_definition_whatever_was_pruned(tmp_path_factory, seed, order):
    model = random_model(seed, ["a", "b"], order)
    sentences = [list(np.random.default_rng(seed + size).choice(["a", "b", "new"], size)) for size in range(12)]
    lm = asrkit.load_lm(write_model(tmp_path_factory.getbasetemp() / "lm.arpa", model))
    assert scores(lm, sentences) == expected_scores(model, sentences)


def test_a_long_ngram_with_none_of_its_prefixes(tmp_path):
    words = [f"w{number}" for number in range(12)]
    model = {(word,): (-1.0, -0.2) for word in ["<s>", "</s>", "<unk>", *words]}
    model |= {("w0",) * length: (-0.5, 0) for length in range(2, 12)}
    model |= {tuple(words[shift:] + words[:shift]): (-0.01, 0) for shift in range(12)}
    sentences = [words * 2, words[3:] + words[:5], ["w0"] * 14]
    assert scores(asrkit.load_lm(write_model(tmp_path / "lm", model)), sentences) == expected_scores(model, sentences)


@pytest.mark.parametrize("order", [2, 3, 5])
@pytest.mark.parametrize("has_unknown", [True, False])
def test_scores_equal_kenlms(kenlm, tmp_path, order, has_unknown):
    model = random_model(order, WORDS[:3], order, closed=True)
    path = write_model(tmp_path / "lm.arpa", {n: row for n, row in model.items() if has_unknown or "<unk>" not in n})
    theirs = kenlm.Model(str(path))
    expected = [math.log(10) * theirs.score(" ".join(words)) for words in SENTENCES]
    assert scores(asrkit.load_lm(path)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(("\n" + TEXT).encode(), id="blank first line"),
        pytest.param((PREAMBLE + TEXT).encode(), id="preamble"),
        pytest.param(TEXT.replace("\n", "\r\n").encode("utf-8-sig"), id="Windows"),
        pytest.param(TEXT.replace("\n", "\r").encode(), id="carriage returns"),
        pytest.param(TEXT.encode("utf-16"), id="UTF-16"),
        pytest.param(gzip.compress(TEXT.encode()), id="gzip"),
        pytest.param(TEXT.replace("\t", " \t  ").replace("\n", " \n ").encode(), id="spaces"),
        pytest.param(TEXT.replace("\n\n", "\n").rstrip().encode(), id="no blank lines"),
        pytest.param(re.sub(r"ngram (\d)=", r"ngram  \1=     ", TEXT).encode(), id="padded counts"),
        pytest.param(TEXT.replace("<unk>", "<UNK>").encode(), id="UNK"),
        pytest.param(re.sub(r"(?m)^-[\d.]+", lambda n: f"{float(n[0]):E}", TEXT).encode(), id="exponents"),
        pytest.param(re.sub(r"(?m)^(\S+\t\S+ \S+ \S+)$", r"\1\t-0.7", TEXT).encode(), id="top-order back-offs"),
        pytest.param(re.sub(r"(?m)^\S+\t<s>(?=\s-|\t|$)", "-inf\t<s>", TEXT).encode(), id="minus infinity"),
    ],
)
def test_files_as_tools_write_them(tmp_path, capsys, content):
    (tmp_path / "lm").write_bytes(content)
    assert scores(asrkit.load_lm(tmp_path / "lm")) == expected_scores(MODEL)
    assert "warning" not in capsys.readouterr().err


def test_a_wrong_count_is_only_a_warning(tmp_path, capsys):
    (tmp_path / "lm").write_text(TEXT.replace("ngram 1=7", "ngram 1=8"), encoding="utf-8")
    assert scores(asrkit.load_lm(tmp_path / "lm")) == expected_scores(MODEL)
    assert "declares 8 1-grams, and holds 7" in capsys.readouterr().err


def test_a_no_break_space_is_inside_a_word_and_a_positive_score_is_zero(tmp_path):
    lm = asrkit.load_lm(write_model(tmp_path / "lm", {("10\xa0000",): (-1, 0), ("a",): (0.01, 0), ("b",): (-2, 0)}))
    assert lm.vocabulary[0] == "10\xa0000"
    assert lm.score("a b") == pytest.approx(-2 * math.log(10))


def test_an4s_own_model(real_data):
    lm = asrkit.load_lm((real_data("an4") or pytest.skip("needs an4")) / "etc/an4.lm")
    assert lm.score("APRIL AND AUGUST") == pytest.approx(4 * -2.0253 * math.log(10))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n".join(TEXT.split("\n")[:20]).encode(), "line 20: the file ends here"),
        ("\n".join(TEXT.split("\n")[:20]).encode()[:-9], "line 20: the file ends here"),
        ("\n".join(TEXT.split("\n")[:3]).encode(), "line 3: the file ends here"),
        (gzip.compress(TEXT.encode())[:-200], r"line \d\d+: the compressed file ends here"),
        (TEXT.replace("\n-", "\n-x", 1).encode(), "line 7: expected a log-probability"),
        (TEXT.replace("2-grams:\n", "2-grams:\n-1\ta\n").encode(), "line 16: expected a log-probability, 2 words"),
        (TEXT.replace("2-grams:\n", "2-grams:\n-1\ta z\n").encode(), "line 16: this line has a word that is not"),
        (TEXT.replace("\\2-grams", "\\4-grams").encode(), r"line 15: expected \\2-grams"),
        (TEXT.encode("latin-1"), "line 9: the encoding is not UTF-8"),
        (b"just some text\n", "not an ARPA file"),
        (b"", "not an ARPA file"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\0", "KenLM binary"),
        (b"\niARPA\n" + TEXT.encode(), "compile-lm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "lm").write_bytes(content)
    with pytest.raises(AsrkitError, match=message):
        asrkit.load_lm(tmp_path / "lm")


def test_the_cache_is_used_until_the_file_changes(tmp_path, monkeypatch, cache_directory):
    monkeypatch.setattr(model_cache, "SMALLEST_CACHED", 0)
    monkeypatch.setattr(model_cache, "MODELS_KEPT", 2)
    path = write_model(tmp_path / "lm.arpa", MODEL)
    asrkit.load_lm(path)
    with monkeypatch.context() as patch:
        patch.delattr(language_model, "read_arpa")
        assert scores(asrkit.load_lm(path)) == expected_scores(MODEL)
    (table,) = cache_directory.glob("lm/*/table.npy")
    table.write_bytes(table.read_bytes()[:200])
    assert scores(asrkit.load_lm(path)) == expected_scores(MODEL)
    for seed in 1, 2:
        changed = random_model(seed, WORDS, 3)
        assert scores(asrkit.load_lm(write_model(path, changed))) == expected_scores(changed)
    assert len(list(cache_directory.glob("lm/*"))) == 2
    assert (cache_directory / "lm").stat().st_mode & 0o077 == 0

    shutil.rmtree(cache_directory)
    cache_directory.write_text("a file is in the way")
    assert scores(asrkit.load_lm(path)) == expected_scores(changed)


def textbook_kneser_ney(sentences, order, vocabulary):
    """P(word | history) by Chen and Goodman's recursion."""
    padded = [("<s>", *words, "</s>") for words in sentences]
    seen = Counter(s[at : at + n] for s in padded for n in range(1, order + 1) for at in range(len(s) - n + 1))
    before = Counter(ngram[1:] for ngram in seen)
    counts = {n: seen[n] if len(n) == order or n[0] == "<s>" else before[n] for n in seen if n != ("<s>",)}
    discounts = {}
    for length in range(1, order + 1):
        n = Counter(count for ngram, count in counts.items() if len(ngram) == length)
        y = n[1] / (n[1] + 2 * n[2])
        discounts[length] = [0, 1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / len(vocabulary)
        row, discount = {w: counts.get((*history, w), 0) for w in vocabulary}, discounts[len(history) + 1]
        freed = sum(discount[min(count, 3)] for count in row.values())
        return (row[word] - discount[min(row[word], 3)] + freed * lower) / sum(row.values()) if freed else lower

    return probability


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_estimates_equal_the_textbooks(cli, tmp_path, order):
    sentences = markov_text(0, 400, 300)
    text = write_text(tmp_path / "text", sentences)
    summary = cli("lm", "--text", text, "-o", tmp_path / "lm", "--order", order, "--held-out", text, "--json")
    model, vocabulary = read_model(tmp_path / "lm"), {"<unk>", "</s>", *itertools.chain(*sentences)}
    assert [0.5, 1.0, 1.5] not in summary["discounts"]
    probability = textbook_kneser_ney(sentences, order, vocabulary)
    for words in [*sentences[:10], *markov_text(1, 20, 300)]:
        known = ["<s>", *(word if word in vocabulary else "<unk>" for word in words), "</s>"]
        for at in range(1, len(known)):
            history = tuple(known[max(0, at - order + 1) : at])
            assert 10 ** word_score(model, history, known[at]) == pytest.approx(probability(history, known[at]), 1e-4)
    mean = sum(sentence_score(model, words) for words in sentences) / sum(len(words) + 1 for words in sentences)
    assert summary["perplexity"] == pytest.approx(math.exp(-mean), 1e-4) == summary["training_perplexity"]


@given(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=6), min_size=1, max_size=40), st.integers(1, 6))
def test_a_tiny_set_still_gives_distributions(tmp_path_factory, sentences, order):
    directory = tmp_path_factory.getbasetemp()
    model = read_model(lm_from_text([write_text(directory / "text", sentences)], directory / "lm", order, None).output)
    words = [ngram[0] for ngram in model if len(ngram) == 1 and ngram != ("<s>",)]
    for history in [(), *(ngram for ngram in model if len(ngram) < order)]:
        assert sum(10 ** word_score(model, history, word) for word in words) == pytest.approx(1, abs=1e-4)


@pytest.fixture
def estimated(cli, tmp_path):
    """A trigram, held-out sentences with no unknown word, and our perplexity on them."""
    sentences = markov_text(0, 3000, 300)
    known = set(itertools.chain(*sentences))
    held_out = [words for words in markov_text(1, 200, 300) if known.issuperset(words)]
    texts = ["--text", write_text(tmp_path / "text", sentences), "--held-out", write_text(tmp_path / "dev", held_out)]
    return tmp_path / "lm.arpa", held_out, cli("lm", *texts, "-o", tmp_path / "lm.arpa", "--json")["perplexity"]


def test_kenlm_reads_our_model_to_the_same_perplexity(kenlm, estimated):
    path, held_out, perplexity = estimated
    model = kenlm.Model(str(path))
    mean = sum(model.score(" ".join(words)) for words in held_out) / sum(len(words) + 1 for words in held_out)
    assert 10**-mean == pytest.approx(perplexity, 1e-4)


def test_irstlm_reads_our_model_to_the_same_perplexity(estimated, tmp_path):
    oracle(shutil.which("irstlm"), "irstlm")
    path, held_out, perplexity = estimated
    marked = write_text(tmp_path / "marked", [["<s>", *words, "</s>"] for words in held_out])
    output = subprocess.run(["irstlm", "compile-lm", path, f"--eval={marked}"], capture_output=True, text=True).stdout
    assert float(re.search(r" PP=([\d.]+)", output)[1]) == pytest.approx(perplexity, abs=0.01)


def test_text_as_people_save_it(cli, tmp_path):
    cli("lm", "--text", write_text(tmp_path / "clean", [["é", "b"], ["b"]]), "-o", tmp_path / "clean.arpa")
    (tmp_path / "one.gz").write_bytes(gzip.compress("<s>  e\u0301\tb </s>\r\n\r\n".encode("utf-16")))
    (tmp_path / "two").write_text("b")
    cli("lm", "--text", tmp_path / "one.gz", "--text", tmp_path / "two", "-o", tmp_path / "new/lm.arpa.gz")
    assert gzip.decompress((tmp_path / "new/lm.arpa.gz").read_bytes()) == (tmp_path / "clean.arpa").read_bytes()


def test_bad_uses_of_lm(cli, tmp_path):
    empty, text = write_text(tmp_path / "empty", [[]]), write_text(tmp_path / "text", [["a"]])
    assert "holds no words" in cli("lm", "--text", empty, "-o", tmp_path / "lm", status=1).err
    assert "would overwrite" in cli("lm", "--text", text, "-o", text, status=1).err
    assert "give either EXP" in cli("lm", "--text", text, status=2).err
    with_ids = write_text(tmp_path / "kaldi", [[f"s1-u{number}", "a"] for number in range(10)])
    assert "starts with an id, such as s1-u0" in cli("lm", "--text", with_ids, "-o", tmp_path / "lm", status=1).err
    assert text.read_text() == "a\n"
    assert not (tmp_path / "lm").exists()
