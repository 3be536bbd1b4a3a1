import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from asrkit.errors import AsrkitError
from asrkit.formats.ctm import read_ctm, write_ctm
from asrkit.formats.lines import read_lines
from asrkit.formats.tables import read_phone_map, read_transcripts, write_transcripts
from asrkit.formats.textgrid import write_textgrid
from asrkit.formats.trn import read_trn, trailing_ids
from asrkit.records import Interval
from asrkit.text.lexicon import read_lexicon

CLEAN = "u1 café au lait\nu2\nu3 ʔa\n"
tokens = st.text("aZé漢_-|'\"#😀", min_size=1, max_size=5)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\t").replace("\n", " \n\n").strip().encode(),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        unicodedata.normalize("NFD", CLEAN).encode(),
        b"".join(line.encode("utf-8-sig") for line in reversed(CLEAN.splitlines(keepends=True))),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    assert read_transcripts(tmp_path / "text") == {"u1": ["café", "au", "lait"], "u2": [], "u3": ["ʔa"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("u0 a\nu1 café\n".encode("cp1252"), "line 2: the encoding is not UTF-8"),
        (b"u1 a\nu2 b\nu1 c\n", "line 3: the id u1 is also on line 1"),
        (b"RIFF\x00\x01", "is this a text file"),
    ],
)
def test_a_bad_table_gets_its_line_and_cause(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(AsrkitError, match=message):
        read_transcripts(tmp_path / "text")


@given(st.dictionaries(tokens, st.lists(tokens, max_size=4)))
def test_tables_are_written_in_byte_order_and_read_back(tmp_path_factory, table):
    path = tmp_path_factory.mktemp("tables") / "text"
    write_transcripts(path, table)
    keys = [line.split()[0] for line in path.read_bytes().splitlines()]
    assert keys == sorted(keys)
    assert read_transcripts(path) == table


def test_trn_is_told_from_kaldi_text(tmp_path):
    (tmp_path / "trn").write_text("<s> A (UH) B </s> (u-1)\n(u-2)\n")
    (tmp_path / "text").write_text("u1 a (laughs)\nu2 b (laughs)\n")
    assert trailing_ids(read_lines(tmp_path / "trn"))
    assert not trailing_ids(read_lines(tmp_path / "text"))
    assert read_trn(tmp_path / "trn") == {"u-1": ["A", "(UH)", "B"], "u-2": []}


def test_ctm_holds_durations(tmp_path):
    intervals = {"b": [Interval("x", 0.5, 0.75, 0.9)], "a": [Interval("y", 1.0, 1.5)]}
    write_ctm(tmp_path / "ctm", intervals)
    assert (tmp_path / "ctm").read_text() == "a 1 1.000 0.500 y\nb 1 0.500 0.250 x 0.900\n"
    assert read_ctm(tmp_path / "ctm") == intervals


def test_a_textgrid_is_on_the_recordings_clock_and_keeps_quotes_as_text(tmp_path):
    path = tmp_path / "a.TextGrid"
    write_textgrid(path, {"words": [Interval('say "ʔa"', 0.25, 0.5)], "phones": []}, start=10.0, duration=1.0)
    assert 'text = "say ""ʔa"""' in path.read_text(encoding="utf-8")
    words = textgrid.openTextgrid(str(path), includeEmptyIntervals=True).getTier("words").entries
    assert list(map(tuple, words)) == [(10.0, 10.25, ""), (10.25, 10.5, 'say "ʔa"'), (10.5, 11.0, "")]


@pytest.mark.parametrize(
    "text",
    [
        "A AH\nA EY\nB B IY\n",
        ";;; a comment\nA  AH\nA(2)  EY # a letter\nB  B IY\n",
        "A\t0.99\t0.1\t1.0\t1.0\tAH\nA\t1\tEY\nB\t1.0\tB IY\n",
    ],
)
def test_lexicons_in_each_toolkits_form(tmp_path, text):
    (tmp_path / "lexicon").write_text(text)
    assert read_lexicon(tmp_path / "lexicon") == {"A": [["AH"], ["EY"]], "B": [["B", "IY"]]}


def test_a_three_column_phone_map_folds_both_of_its_sets(tmp_path):
    (tmp_path / "map").write_text("bcl\tvcl\tsil\nq\naa\taa\taa\n")
    assert read_phone_map(tmp_path / "map") == {"bcl": "sil", "vcl": "sil", "q": "", "aa": "aa"}
