import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrkit.errors import AsrkitError
from asrkit.text.lexicon import pronounce, read_lexicon, write_lexicon

TONAL = {"ma": [["m", "a", "55"], ["m", "a", "1"]], "a": [["1", "a"]], "i": [["35", "i"]], "one": [["1"]]}
ENTRIES = [(word, " ".join(phones), rank) for word in TONAL for rank, phones in enumerate(TONAL[word])]


def read(tmp_path, text, **options):
    (tmp_path / "lexicon").write_text(text, encoding="utf-8")
    return read_lexicon(tmp_path / "lexicon", **options)


@pytest.mark.parametrize(
    "line",
    [
        "{word} {phones}",
        "{word}\t{phones}",
        "{word} 1.0 {phones}",
        "{word} 1 {phones}",
        "{word} 1e-05 {phones}",
        "{word} 1 0.23 2 1 {phones}",
        "{word}\t0.99\t{phones}",
        "{word}\t0,99\t{phones}",
        "{word}\t0.99\t0.07\t1.0\t1.15\t{phones}",
        "{word}({rank})  {phones} # place, danish",
        ";;; a comment\n## another\n{word}({rank})  {phones}\r",
    ],
)
def test_tone_digits_are_phones_and_probabilities_are_not(tmp_path, line):
    lines = (line.format(word=word, phones=phones, rank=rank) for word, phones, rank in ENTRIES)
    assert read(tmp_path, "\n".join(lines)) == TONAL


def test_mfa_gives_numbers_to_only_some_words(tmp_path):
    text = "a\t0.99\t0.1\t1.0\t1.0\tə\nb\tb iː\nc\t0.5\ts iː\ni\t35 i\n"
    assert read(tmp_path, text) == {"a": [["ə"]], "b": [["b", "iː"]], "c": [["s", "iː"]], "i": [["35", "i"]]}


def test_words_and_phones_may_look_like_comments(tmp_path):
    text = "#HASH-MARK  HH AE1\n;SEMI-COLON  S EH1\n(PAREN  P ER0\n#\nHASHES  HH AE1 # S\n"
    assert read(tmp_path, text) == {
        "#HASH-MARK": [["HH", "AE1"]],
        ";SEMI-COLON": [["S", "EH1"]],
        "(PAREN": [["P", "ER0"]],
        "HASHES": [["HH", "AE1", "#", "S"]],
    }


def test_a_phrases_second_word_is_no_phone(tmp_path, capsys):
    assert read(tmp_path, "new\tn u\nnew york\tn u j ɔ k\nyes\tj ɛ s\n") == {
        "new": [["n", "u"]],
        "yes": [["j", "ɛ", "s"]],
    }
    assert "new york" in capsys.readouterr().err


def test_either_apostrophe_finds_a_word_and_a_letter_is_kept(tmp_path):
    curly, mixed = read(tmp_path, "K’A k a\nʼa q a\n"), read(tmp_path, "k’a k a\nk'a g a\n")
    assert list(curly) == ["K’A", "ʼa"]
    assert mixed == {"k'a": [["k", "a"], ["g", "a"]]}
    assert pronounce("k'a", curly) == pronounce("K’a", mixed) == ["k", "a"]
    assert pronounce("'a", curly) == []


def test_every_word_without_phones_is_named(tmp_path):
    with pytest.raises(AsrkitError, match=r"(?s)line 2: b has no phones.*line 4: c has no phones"):
        read(tmp_path, "a 1.0 A\nb 1.0\n\nc\n")


def test_latin_1_is_refused_at_its_line(tmp_path):
    (tmp_path / "cmudict").write_bytes("A  AH0\nDÉJÀ  D EY2 JH AA1\n".encode("latin-1"))
    with pytest.raises(AsrkitError, match=r"cmudict, line 2: .*UTF-8"):
        read_lexicon(tmp_path / "cmudict")


phones = st.lists(st.sampled_from(["a", "AH0", "t͡ʃ", "kʷʼ", "1", "55", "|", "?", "@"]), min_size=1, max_size=5)
variants = st.lists(phones, min_size=1, max_size=3, unique_by=tuple)


@given(st.dictionaries(st.text("aÉ中ʼ’-.1<>", min_size=1, max_size=5), variants))
def test_a_written_lexicon_reads_back(tmp_path_factory, entries):
    path, lexicon = tmp_path_factory.getbasetemp() / "written_lexicon", {**entries, "word": [["w"]]}
    write_lexicon(path, lexicon)
    assert read_lexicon(path) == lexicon
