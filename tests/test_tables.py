"""`prep table` and `prep librispeech`."""

import csv
import io
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tones import write_recording

from asrkit.formats.spreadsheet import read_sheet
from asrkit.formats.tables import read_table


@pytest.fixture
def source(tmp_path):
    for name in "one", "two é", "-three":
        write_recording(tmp_path / "in" / f"{name}.wav", "ab ba")
    return tmp_path / "in"


@pytest.fixture
def prep(cli, source, tmp_path):
    """Gives the set's tables, or the message if it fails."""

    def run(content, *options, status=0, encoding="utf-8"):
        (source / "table.csv").write_bytes(content.encode(encoding))
        output = cli("prep", "table", source / "table.csv", tmp_path / "exp", "--set", "x", *options, status=status)
        return (
            output.err
            if status
            else {p.name: read_table(p) for p in tmp_path.glob("exp/data/x/[a-z]*") if not p.suffix}
        )

    return run


CLEAN = 'path,speaker,text,start,end\none.wav,ann,"déjà, vu",0,0.5\ntwo é.wav,bob,NA,0.25,-1\n-three.wav,bob,,0,1.06\n'
FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n").rstrip(),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "title": "Field trip, second week\n,,,,\n" + CLEAN.replace("path,speaker,text", "Path, SPEAKER ,Text") + ",,,,\n\n",
    "joined": CLEAN.replace("-three", "path,speaker,text,start,end\n-three"),
    "semicolons": "sep=;\nend;text;start;Speaker ID;File Name\n1,06;;0;bob;-three.wav\n0,5;déjà, vu;0;ann;.\\one.wav\n"
    "-1;NA;0,25;bob;two é.wav\n",
    "tabs": 'audio\tspeaker\tsentence\tstart\tend\none.wav\tann\t"déjà,\nvu"\t0:00\t00:00:00.500\n'
    "two é.wav\tbob\tNA\t.25\t\n-three.wav\tbob\t\t\t1.05\n",
    "nemo": "".join(
        json.dumps({"audio_filepath": path, "speaker": speaker, "text": text, "duration": duration} | more) + "\n"
        for path, speaker, text, duration, more in [
            ("one.wav", "ann", "déjà, vu", 0.5, {}),
            ("two é.wav", "bob", "NA", 0.8, {"offset": 0.25}),
            ("-three.wav", "bob", "", 1.05, {"offset": 0}),
        ]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_set(prep, form):
    tables = prep(FORMS[form])
    keys = "ann-one-00000000", "bob-two_é-00000250", "bob--three-00000000"
    assert tables["text"] == dict(zip(keys, ["déjà, vu", "NA", ""], strict=True))
    assert tables["segments"] == dict(zip(keys, ["one 0 0.5", "two_é 0.25 1.05", "-three 0 1.05"], strict=True))
    assert tables["utt2spk"] == dict(zip(keys, ["ann", "bob", "bob"], strict=True))


def test_encodings(prep):
    expected = prep(CLEAN)["text"]
    assert prep(CLEAN, encoding="utf-16")["text"] == expected
    assert prep(CLEAN, "--encoding", "cp1252", encoding="cp1252")["text"] == expected
    error = prep(CLEAN, encoding="cp1252", status=1)
    assert "table.csv, line 2" in error
    assert "--encoding" in error


def test_other_columns_are_given_by_option(prep):
    content = "Datei,IPA,text,id\none.wav,t͡ʃʼa55 |a,translation,7\n"
    assert "--column audio=NAME with one of: datei, ipa, text, id" in prep(content, status=1)
    assert prep(content, "--column", "audio=Datei", "--column", "text=IPA")["text"] == {"7": "t͡ʃʼa55 |a"}
    assert "text and sentence could each be the text" in prep("path,text,sentence\none.wav,a,b\n", status=1)


def test_a_speaker_typed_in_two_ways_is_pointed_out(cli, source, tmp_path):
    (source / "t.csv").write_text("path,text,speaker\none.wav,a,Ann.\n-three.wav,b,ann\n")
    assert "spell them alike: Ann. and ann" in cli("prep", "table", source, tmp_path / "exp", "--set", "x").err


def test_a_duration_without_a_start_cuts_nothing(prep):
    assert prep('{"audio_filepath": "one.wav", "text": 12, "duration": 1.0}')["utt2dur"] == {"one": "1.05"}


def test_all_of_a_tables_problems_are_named_with_their_lines(prep, source):
    (source / "empty.wav").touch()
    rows = [
        'one.wav,"Never closed,0,1',
        'two é.wav,but here",0,1',
        "one.wav,comma, unquoted,0,1",
        "gone.wav,a,0,1",
        "one.wav,a,soon,1",
        "one.wav,a,0.5,0.25",
        "one.wav,a,100,900",
        "empty.wav,a,0,1",
        "-three.wav,a,0,1",
        "-three.wav,b,0,1",
        "two é.wav",
    ]
    error = prep("\n".join(["path,text,start,end", *rows]), status=1)
    for expected in (
        "line 2: a cell's quotation marks do not pair up",
        "line 4: it has 5 cells",
        "line 5: there is no such audio file",
        "line 6: the start 'soon' is not a time",
        "line 7: an utterance must end after it starts",
        "line 8: one-00100000 runs from 100.0 to 900.0",
        "empty.wav",
        "line 11 would both have the id -three-00000000",
        "line 12: the row has no text",
    ):
        assert expected in error


def test_json_lines_that_cannot_be_read(prep):
    lines = ['{"path": "one.wav", "text": "a\\u0000"}', "{oops", '{"a": ' * 5000, '{"path": "one.wav", "text": ["a"]}']
    error = prep("\n".join(lines), status=1)
    assert all(f"line {number}:" in error for number in (1, 2, 3, 4))
    assert "an object a line" in prep('[{"path": "one.wav", "text": "a"}]', status=1)


def test_common_voice(cli, tmp_path):
    sentences = ['"Never closed', "Plain.", 'closed here"', '"Quoted."', '"He said ""no""."']
    for number in range(7):
        write_recording(tmp_path / f"en/clips/common_voice_{number}.mp3", "ab"[: number % 2] + "é" * number)
    for name, numbers in {"train": range(5), "dev": [5], "test": [6], "validated": range(7)}.items():
        rows = [f"{str(9 - n) * 128}\tcommon_voice_{n}.mp3\tf00\t{sentences[n % 5]}\t2\t" for n in numbers]
        (tmp_path / f"en/{name}.tsv").write_text(
            "\n".join(["client_id\tpath\tsentence_id\tsentence\tup_votes\tage", *rows])
        )
    sets = cli("prep", "table", tmp_path / "en", tmp_path / "exp", "--json")["sets"]
    assert {name: found["speakers"] for name, found in sets.items()} == {"train": 5, "dev": 1, "test": 1}
    text = read_table(tmp_path / "exp/data/train/text")
    assert [text[f"{str(9 - n) * 16}-common_voice_{n}"] for n in range(5)] == [*sentences[:4], 'He said "no".']


@pytest.mark.parametrize("has_one_table", [True, False])
def test_a_hugging_face_audio_folder(cli, tmp_path, has_one_table):
    for name in "train", "validation", "test":
        write_recording(
            tmp_path / f"in/{name}/1.wav", name[1:3].replace("ra", "a").replace("al", "b").replace("es", "é")
        )
        if not has_one_table:
            (tmp_path / f"in/{name}/metadata.jsonl").write_text(
                json.dumps({"file_name": "1.wav", "transcription": name})
            )
    if has_one_table:
        rows = "".join(f"{name}/1.wav,{name}\n" for name in ("train", "validation", "test"))
        (tmp_path / "in/metadata.csv").write_text("file_name,transcription\n" + rows)
    cli("prep", "table", tmp_path / "in", tmp_path / "exp")
    found = {path.parent.name: read_table(path) for path in tmp_path.glob("exp/data/*/text")}
    assert found == {"train": {"train-1": "train"}, "dev": {"validation-1": "validation"}, "test": {"test-1": "test"}}


cells = st.text(st.sampled_from("ab é\"',;|\\=ʃ\n")).map(lambda text: f"x{text}")


@given(
    st.lists(st.tuples(cells, cells), max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, delimiter, quoting):
    csv.writer(content := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows([("path", "text"), *rows])
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_bytes(content.getvalue().encode())
    sheet = read_sheet(path, lambda columns: "text" in columns)
    assert ([(row["path"], row["text"]) for _, row in sheet.rows], sheet.problems) == (rows, [])


@given(st.lists(st.text(st.sampled_from('ab ",')).filter(lambda text: '""' not in text), max_size=6))
def test_no_quotation_mark_in_common_voice_swallows_a_row(tmp_path_factory, sentences):
    path = tmp_path_factory.getbasetemp() / "written.tsv"
    path.write_text("client_id\tsentence\n" + "".join(f"c\t{sentence}\n" for sentence in sentences))
    assert [row["sentence"] for _, row in read_sheet(path, lambda columns: "sentence" in columns).rows] == sentences


@pytest.fixture
def librispeech(tmp_path):
    subsets = ["train-clean-100", "train-other-500", "dev-other", "dev-clean", "test-clean"]
    for speaker, subset in enumerate(subsets, start=8):
        chapter = tmp_path / "LibriSpeech" / subset / str(speaker) / "70"
        for number in range(2):
            write_recording(chapter / f"{speaker}-70-000{number}.flac", "a" * speaker + "b" * number)
        (chapter / f"{speaker}-70.trans.txt").write_text(f"{speaker}-70-0000 IT'S {speaker}\n{speaker}-70-0001 B\n")
    return tmp_path / "LibriSpeech"


def test_librispeech(cli, librispeech, tmp_path):
    result = cli("prep", "librispeech", librispeech, tmp_path / "exp", "--json")
    assert result["sets"].keys() == {"train", "dev", "dev-other", "test"}
    assert "test is test-clean" in result["notes"][0]
    assert read_table(tmp_path / "exp/data/train/spk2utt") == {"8": "8-70-0000 8-70-0001", "9": "9-70-0000 9-70-0001"}
    assert read_table(tmp_path / "exp/data/dev/text") == {"11-70-0000": "IT'S 11", "11-70-0001": "B"}
    cli("prep", "librispeech", librispeech / "dev-other", tmp_path / "exp", "--set", "train")
    assert list(read_table(tmp_path / "exp/data/train/spk2utt")) == ["10"]


def test_librispeech_with_a_recording_missing(cli, librispeech, tmp_path):
    (librispeech / "test-clean/12/70/12-70-0001.flac").unlink()
    error = cli("prep", "librispeech", librispeech, tmp_path / "exp", status=1).err
    assert "12-70.trans.txt, line 2: there is no 12-70-0001.flac" in error
