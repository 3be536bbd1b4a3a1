"""A language's own units and its noise markers, from their files to a score."""

import shutil
from itertools import product
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tones import TINY_MODEL, write_recording, write_tone_corpus

from asrkit.config import load_config
from asrkit.corpora.folder import read_folder
from asrkit.errors import AsrkitError
from asrkit.formats.arpa import read_arpa
from asrkit.formats.ctm import read_ctm
from asrkit.formats.tables import read_transcripts, write_transcripts
from asrkit.search.decoder import BeamDecoder
from asrkit.stages.prep import prepare
from asrkit.stages.train import train
from asrkit.text.inventory import Inventory, NoiseMarkers, read_symbol_list
from asrkit.text.units import Units, learn_units

HIGH, CREAK = "\N{COMBINING ACUTE ACCENT}", "\N{COMBINING TILDE BELOW}"
UNITS = ["t͡ʃ", "|", "á", "a", HIGH, CREAK, "kʷʼ", "n", "ng", "g", "55", "5", "'"]


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        ("ng\r\n\r\na\u0301\n55\nng", ["ng", "á", "55"]),
        ("# vowels\na  e\ti\n# | ,\n", ["a", "e", "i", "#", "|", ","]),
        ("a, ng, 55,\n", ["a", "ng", "55"]),
        ("<eps> 0\nng 1\n55 2\n#0 3\n", ["ng", "55"]),
        ("55 35\n21 13\n", ["55", "35", "21", "13"]),
        ("<noise> [door  slams]\n++um++", ["<noise>", "[door slams]", "++um++"]),
    ],
)
def test_symbol_lists_as_people_write_them(tmp_path, text, symbols):
    assert read_symbol_list(write(tmp_path / "list", text)) == symbols


def test_align_passes_over_noise_markers(cli, trained, tmp_path):
    write_recording(tmp_path / "in/1.wav", "ab ba")
    write(tmp_path / "in/1.txt", "ab [laugh] ba")
    cli("prep", "folder", tmp_path / "in", trained, "--set", "test", "--noise", write(tmp_path / "noise", "[laugh]"))
    output = cli("align", trained, "--json")["output"]
    assert [word.label for word in read_ctm(Path(output, "words.ctm"))["1"]] == ["ab", "ba"]


def test_an_empty_list_is_refused(tmp_path):
    with pytest.raises(AsrkitError, match="lists no symbols"):
        read_symbol_list(write(tmp_path / "list", "\n"))


@pytest.mark.parametrize(
    ("units", "word", "pieces", "unknown"),
    [
        (UNITS, "ngát͡ʃ555|", ["ng", "á", "t͡ʃ", "55", "5", "|"], []),
        (["ab", "a", "bc"], "abc", ["a", "bc"], []),
        (["a", HIGH], "á", ["a", HIGH], []),
        (["a" + CREAK, HIGH], "á" + CREAK, ["a" + CREAK, HIGH], []),
        (["á", "\u0323"], "ạ" + HIGH, ["á", "\u0323"], []),
        (["e", "ng"], "éngx", ["é", "ng", "x"], ["é", "x"]),
        (["ᄀ", "ᅡ", "나"], "가나난", ["ᄀ", "ᅡ", "나", "난"], ["난"]),
        (["k'", "a"], "k’aʼ", ["k'", "a", "ʼ"], ["ʼ"]),
        (["'", "’"], "’'", ["’", "'"], []),
        ([], "t͡ʃ", ["t", "\u0361", "ʃ"], ["t", "\u0361", "ʃ"]),
    ],
)
def test_words_are_cut_into_units(units, word, pieces, unknown):
    assert (Inventory(units).split(word), Inventory(units).unknown(word)) == (pieces, unknown)


@given(st.sets(st.text("abc", min_size=1, max_size=3), min_size=1), st.text("abc", min_size=1, max_size=7))
def test_the_cut_is_the_best_of_all_cuts(units, word):
    cuts = (
        "".join(mark + letter for mark, letter in zip(("", *marks), word, strict=True)).split()
        for marks in product(["", " "], repeat=len(word) - 1)
    )
    allowed = [cut for cut in cuts if all(piece in units or len(piece) == 1 for piece in cut)]
    best = min(allowed, key=lambda cut: (sum(piece not in units for piece in cut), [-len(piece) for piece in cut]))
    assert Inventory(sorted(units)).split(word) == best


@given(st.lists(st.lists(st.sampled_from(UNITS), min_size=1, max_size=6).map("".join), min_size=1, max_size=4))
def test_a_saved_model_writes_back_what_it_spells(tmp_path_factory, written):
    words, directory = [normalize("NFC", word) for word in written], tmp_path_factory.mktemp("model")
    learn_units("characters", [["a"]], 0, Inventory(UNITS)).save(directory)
    units = Units.load(directory, "characters")
    assert set(units.tokens) == {"<blk>", "<space>", *UNITS}
    assert units.words(units.ids[token] for token in units.spell(words)) == words


@pytest.mark.parametrize("kind", ["characters", "bpe"])
def test_mixed_apostrophes_are_one_unit_and_a_letter_is_kept(kind):
    clean, mixed, curly = (learn_units(kind, [text.split()], 20) for text in ("a'b b'a ʼ", "a’b b'a ʼ", "a’b b’a ʼ"))
    assert mixed.tokens == clean.tokens
    assert mixed.spell(["a’b"]) == clean.spell(["a'b"])
    assert curly.words(curly.ids[token] for token in curly.spell(["a'b", "ʼ"])) == ["a’b", "ʼ"]


def test_markers_go_and_words_like_them_stay():
    noise = NoiseMarkers(["<noise>", "[door slams]", "um"])
    text = "um the door [door slams] slams drum 你<noise>好 <noise>"
    assert noise.removed_from(text.split()) == ["the", "door", "slams", "drum", "你好"]


@pytest.mark.parametrize("option", ["plain", "lexicon", "hotwords"])
def test_the_search_takes_a_click_and_a_tone_for_letters(option):
    tokens = ["<blk>", "<space>", "|", "a", HIGH]
    probabilities = np.full((5, len(tokens)), 0.01)
    probabilities[range(5), [2, 3, 4, 1, 3]] = 0.96
    probabilities[2, [0, 4]] = (0.01, 0.96) if option == "plain" else (0.57, 0.4)
    options = {"plain": {}, "lexicon": {"lexicon": ["|á", "a"]}, "hotwords": {"hotwords": ["|á"]}}[option]
    assert BeamDecoder(tokens, **options).decode(np.log(probabilities))[0].text == "|á a"


def test_a_language_model_from_text_counts_units_and_no_noise(cli, tmp_path):
    (tmp_path / "text").write_bytes("ngé [rire] ng’a\n[rire]\nng'a\n".encode("cp1252"))
    command = ["lm", "--text", tmp_path / "text", "-o", tmp_path / "lm", "--order", 1, "--encoding", "cp1252"]
    command += ["--noise", write(tmp_path / "noise", "[rire]")]
    cli(*command)
    assert set(read_arpa(tmp_path / "lm").vocabulary) == {"<s>", "</s>", "<unk>", "ngé", "ng'a"}
    cli(*command, "--units", write(tmp_path / "units", "ng ng' a 55"))
    assert set(read_arpa(tmp_path / "lm").vocabulary) == {*"<s> </s> <unk> <space> ng ng' a é 55".split()}


# The tone corpus's letters, respelt. Its é is then two units: e and a tone.
RESPELLING = str.maketrans({"a": "|", "b": "t͡ʃ"})


@pytest.fixture(scope="module")
def fieldwork_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("fieldwork")
    for path in write_tone_corpus(root / "tones").rglob("*.txt"):
        write(path, "[laugh] " + path.read_text(encoding="utf-8").translate(RESPELLING))
    prepare(read_folder(root / "tones"), root / "tones", root / "exp")
    write(root / "exp/lang/units.txt", f"|\nt͡ʃ\ne\n{HIGH}\n55\n")
    write(root / "exp/lang/noise.txt", "[laugh]\n")
    train(root / "exp", load_config(None, [*TINY_MODEL, "training.epochs=20"]), "default", "cpu")
    return root / "exp"


@pytest.fixture
def fieldwork(fieldwork_once, tmp_path):
    return shutil.copytree(fieldwork_once, tmp_path / "exp")


def spoken(experiment):
    return {key: words[1:] for key, words in read_transcripts(experiment / "data/test/text").items()}


def test_units_and_markers_hold_from_training_to_the_score(cli, fieldwork):
    tokens = read_transcripts(fieldwork / "models/default/tokens.txt")
    assert set(tokens) == {"<blk>", "<space>", "|", "t͡ʃ", "e", HIGH, "55"}
    cli("lm", fieldwork, "--order", 2)
    words = {"|t͡ʃ", "t͡ʃé|", "é", "t͡ʃ|"}
    assert set(read_arpa(fieldwork / "lm/words2/lm.arpa").vocabulary) == {"<s>", "</s>", "<unk>", *words}
    lexicon = write(fieldwork / "words", "\n".join(words))
    expected = [" ".join([key, *said]) for key, said in spoken(fieldwork).items()]
    for options in [], ["--lm", "words2", "--lexicon", lexicon, "--lm-weight", 0.3, "--word-bonus", 0]:
        decoded = fieldwork / cli("decode", fieldwork, *options, "--json")["output"]
        assert (decoded / "text").read_text(encoding="utf-8").splitlines() == expected
    score = cli("score", fieldwork, "--metric", "cer", "--json")
    lengths = [len(" ".join(said).replace("t͡ʃ", "b").replace("é", "ee")) for said in spoken(fieldwork).values()]
    assert (score["errors"], score["reference_tokens"]) == (0, sum(lengths))
    assert "5 units" in score["rule"]
    assert "removed from both sides: [laugh]" in score["rule"]


def test_alignment_spells_words_in_the_units(cli, fieldwork):
    write_transcripts(fieldwork / "data/test/text", said := spoken(fieldwork))
    cli("align", fieldwork, "--model", "default", "--plain", "--language", "ktz")
    for key, units in read_ctm(fieldwork / "align/default/test/phones.ctm").items():
        assert [unit.label for unit in units] == [
            "t͡ʃ" if letter == "b" else letter for letter in normalize("NFD", "".join(said[key])).replace("t͡ʃ", "b")
        ]


def stale(cli, experiment):
    return {row["path"] for row in cli("status", experiment, "--json")["stages"] if row["state"] == "stale"}


@pytest.mark.parametrize("name", ["units.txt", "noise.txt"])
@pytest.mark.parametrize("experiment", ["trained", "fieldwork"])
def test_a_new_or_changed_list_makes_its_dependants_stale(cli, request, experiment, name):
    root = request.getfixturevalue(experiment)
    elsewhere = shutil.copytree(root / "models/default", root.parent / "model")
    decoded = (root / cli("decode", root, "--model", elsewhere, "--json")["output"]).relative_to(root).as_posix()
    for metric in "wer", "cer":
        cli("score", root, "--model", elsewhere, "--metric", metric)
    cli("lm", root)
    assert stale(cli, root) == set()
    write(root / "lang" / name, "ng\n")
    of_noise = {"lm/words3", f"{decoded}/wer"} if name == "noise.txt" else set()
    assert stale(cli, root) == {"models/default", f"{decoded}/cer", *of_noise}
