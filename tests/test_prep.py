"""`prep` from folders, Kaldi directories, Sphinx databases and the demo archive."""

import pytest
import soundfile
from tones import RATE, speak, write_recording, write_tone_corpus

from asrkit.corpora.demo import DEMO_ARCHIVE
from asrkit.formats.tables import read_table, read_transcripts

SETS = ("train", "dev", "test")


def table(exp, set_name, name):
    return read_table(exp / "data" / set_name / name)


@pytest.fixture
def exp(tmp_path):
    return tmp_path / "exp"


def test_folder_ids_speakers_and_text(cli, tmp_path, exp):
    write_recording(tmp_path / "in/wav/Ann Lee/day 1/take.1.WAV", "ab")
    write_recording(tmp_path / "in/wav/bob/x.flac", "ba")
    (tmp_path / "in/wav/bob/x.txt").unlink()
    (tmp_path / "in/wav/bob/x.lab").write_text("Two,\r\nlines\r\n", encoding="utf-16")
    (tmp_path / "in/wav/bob/._x.wav").write_bytes(b"resource fork")
    soundfile.write(tmp_path / "in/wav/bob/lonely.wav", speak("a"), RATE)
    output = cli("prep", "folder", tmp_path / "in", exp, "--set", "mine")
    assert table(exp, "mine", "text") == {"wav-Ann_Lee-day_1-take.1": "ab", "wav-bob-x": "Two, lines"}
    assert table(exp, "mine", "spk2utt") == {"wav-Ann_Lee": "wav-Ann_Lee-day_1-take.1", "wav-bob": "wav-bob-x"}
    assert table(exp, "mine", "utt2dur")["wav-bob-x"] == "0.6"
    assert "1 recordings with no .txt or .lab: wav/bob/lonely.wav" in output.err


@pytest.mark.parametrize(("speakers", "grouping"), [(10, "speaker"), (2, "recording")])
def test_a_folder_is_split_by_speaker_where_there_are_enough(cli, tmp_path, exp, speakers, grouping):
    output = cli("prep", "folder", write_tone_corpus(tmp_path / "in", speakers, recordings=5), exp)
    assert f"by {grouping}" in output.err
    tables = [table(exp, name, "utt2spk") for name in SETS]
    assert all(0 < len(held_out) <= speakers for held_out in tables[1:])  # a fifth at most
    assert len(set().union(*tables)) == sum(map(len, tables)) == speakers * 5
    if grouping == "speaker":
        assert sum(len(set(speaker_of.values())) for speaker_of in tables) == speakers


def test_bad_audio_and_colliding_ids_are_reported_together_and_nothing_is_written(cli, tmp_path, exp):
    for name in "a/b.wav", "a-b.wav", "broken.wav":
        write_recording(tmp_path / "in" / name, "ab")
    (tmp_path / "in/broken.wav").write_text("not audio")
    error = cli("prep", "folder", tmp_path / "in", exp, "--set", "train", status=1).err
    assert "broken.wav: cannot read the audio" in error
    assert "both have the id a-b" in error
    assert not exp.exists()


@pytest.fixture
def kaldi_directory(tmp_path):
    write_recording(tmp_path / "recipe/audio/long one.wav", "ab ba")
    write_recording(tmp_path / "recipe/audio/b.flac", "é")
    directory = tmp_path / "recipe/data/train"
    directory.mkdir(parents=True)
    (directory / "wav.scp").write_text(f"r1 audio/long one.wav\nr2 flac -c -d -s {tmp_path}/recipe/audio/b.flac |\n")
    (directory / "segments").write_text("u2 r1 0.5 1.06\nu1 r1 0 0.5\nu3 r2 0.1 -1\n")
    (directory / "text").write_text("u1 ab\nu2 ba\nu3\n")
    return directory


def test_kaldi_segments_paths_and_plain_decoders(cli, kaldi_directory, exp, tmp_path):
    cli("prep", "kaldi", kaldi_directory, exp, "--set", "train")
    assert table(exp, "train", "segments") == {"u1": "r1 0 0.5", "u2": "r1 0.5 1.05", "u3": "r2 0.1 0.45"}
    assert table(exp, "train", "wav.scp")["r2"].startswith(f"sox -D {tmp_path}/recipe/audio/b.flac -t wav")
    assert table(exp, "train", "spk2utt") == {"r1": "u1 u2", "r2": "u3"}
    assert cli("features", exp, "--json")["sets"]["train"]["frames"] == 48 + 53 + 33


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("wav.scp", "r1 touch {ran} |\nr2 flac -cds a.flac; touch {ran} |\n", "line 2: r2 is a command that does more"),
        ("wav.scp", "r1 gone.wav\nr2 gone.wav\n", "no such audio file"),
        ("wav.scp", "r2 audio/b.flac\n", "segments, line 2: wav.scp has no recording r1"),
        ("text", "u1 ab\n", "segments, line 3: u3 is not in text"),
        ("utt2spk", "u1 Ann Lee\nu2 a\nu3 a\n", "line 1: expected an utterance id and one speaker"),
        ("segments", "u1 r1 0 9\nu2 r1 0 1\nu3 r2 0 -1\n", "lasts 1.05 s"),
        ("segments", "u1 r1 1 0.5\nu2 r1 0 1\nu3 r2 0 -1\n", "line 1: u1 must end after it starts"),
        ("segments", "u1 r1 0\nu2 r1 0 1\nu3 r2 0 -1\n", "line 1: expected"),
        ("wav.scp", "r1 all.ark:17\nr2 audio/b.flac\n", "extract it with Kaldi's wav-copy"),
    ],
)
def test_a_bad_kaldi_directory_is_explained(cli, kaldi_directory, exp, tmp_path, name, content, message):
    (kaldi_directory / name).write_text(content.format(ran=tmp_path / "ran"))
    assert message in cli("prep", "kaldi", kaldi_directory, exp, "--set", "train", status=1).err
    assert not (tmp_path / "ran").exists()


def test_prep_never_overwrites_its_source_or_a_users_directory(cli, kaldi_directory, exp):
    before = {path: path.read_bytes() for path in kaldi_directory.iterdir()}
    assert "move or delete" in cli("prep", "kaldi", kaldi_directory, kaldi_directory.parent.parent, status=1).err
    assert {path: path.read_bytes() for path in kaldi_directory.iterdir()} == before
    cli("prep", "kaldi", kaldi_directory, exp, "--set", "train")
    assert "would overwrite it" in cli("prep", "kaldi", exp / "data/train", exp, status=1).err
    assert "cannot name a set" in cli("prep", "kaldi", kaldi_directory, exp, "--set", "../../out", status=1).err


@pytest.fixture
def sphinx_database(tmp_path):
    root = tmp_path / "db"
    for name in "train/ann/a1", "train/bob/bob_2", "test/cy/c1":
        write_recording(root / "wav" / f"{name}.flac", "ab")
    (root / "etc").mkdir()
    files = {
        "db.dic": "AB A B\nAB(2) E B\n",
        "db.filler": "<s> SIL\n</s> SIL\n++UM++ +UM+\n",
        "db_train.fileids": "train/ann/a1\ntrain/bob/bob_2\n",
        "db_train.transcription": "<s> AB </s> (bob_2)\n<s> AB(2) ++UM++ AB </s> (a1)\n",
        "db_test.fileids": "test/cy/c1\n",
        "db_test.transcription": "AB (c1)\n",
    }
    for name, content in files.items():
        (root / "etc" / name).write_text(content)
    return root


def test_sphinx(cli, sphinx_database, exp):
    cli("prep", "sphinx", sphinx_database, exp)
    assert table(exp, "train", "text") == {"ann-a1": "AB AB", "bob_2": "AB"}
    assert table(exp, "test", "utt2spk") == {"cy-c1": "cy"}
    assert (exp / "lang/lexicon.txt").read_text() == "AB A B\nAB E B\n"
    (sphinx_database / "etc/db_test.transcription").write_text("AB (c2)\n")
    error = cli("prep", "sphinx", sphinx_database, exp, status=1).err
    assert "c1 has no line" in error
    assert "c2 is not in" in error


def test_a_sphinx_language_model_is_stored_and_goes_with_its_corpus(cli, sphinx_database, exp, tmp_path):
    arpa = "\\data\\\nngram 1=2\n\n\\1-grams:\n-0.3 AB\n-0.3 </s>\n\n\\end\\\n"
    (sphinx_database / "etc/db.lm").write_text(arpa)
    cli("prep", "sphinx", sphinx_database, exp)
    assert (exp / "lm/corpus/lm.arpa").read_text() == arpa
    cli("prep", "folder", write_tone_corpus(tmp_path / "tones", speakers=3, recordings=1), exp)
    assert not (exp / "lm/corpus").exists()


def test_another_corpus_leaves_no_dev_set_behind_unless_it_was_added_by_name(cli, sphinx_database, exp, tmp_path):
    tones = write_tone_corpus(tmp_path / "tones", speakers=3, recordings=1)
    cli("prep", "folder", tones, exp)
    cli("prep", "sphinx", sphinx_database, exp)
    assert not (exp / "data/dev").exists()
    cli("prep", "folder", tones, exp, "--set", "dev")
    cli("prep", "sphinx", sphinx_database, exp)
    assert len(table(exp, "dev", "text")) == 3


def test_the_real_an4(cli, real_data, exp):
    sets = cli("prep", "sphinx", real_data("an4") or pytest.skip("needs AN4"), exp, "--json")["sets"]
    assert (sets["train"]["utterances"], sets["test"]["utterances"]) == (948, 130)
    assert sum(map(len, read_transcripts(exp / "data/test/text").values())) == 773


def test_the_demo_is_small_labelled_synthetic_and_tested_on_new_sentences(cli, exp):
    assert DEMO_ARCHIVE.stat().st_size <= 3_000_000
    assert "synthetic" in cli("prep", "demo", exp).out
    train, dev, test = (set(table(exp, name, "text").values()) for name in SETS)
    assert dev
    assert test
    assert not test & (train | dev)
    moved = exp.rename(exp.with_name("moved"))
    assert cli("prep", "demo", moved, "--json")["skipped"]
    assert cli("features", moved, "--set", "dev", "--json")["sets"]["dev"]["frames"] > 0


def test_a_lexicon_for_one_set_keeps_the_phone_map(cli, tmp_path, exp):
    cli("prep", "demo", exp)
    phone_map = (exp / "lang/phone_map").read_text()
    write_recording(tmp_path / "in/1.wav", "")
    (tmp_path / "lexicon").write_text("ab aa b\n")
    output = cli("prep", "folder", tmp_path / "in", exp, "--set", "mine", "--lexicon", tmp_path / "lexicon")
    assert (exp / "lang/phone_map").read_text() == phone_map
    assert "1 transcripts of mine are empty" in output.err
