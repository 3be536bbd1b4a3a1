"""What `prep` tells: every problem at once, what it dropped, and what would flatter a score."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from audio_files import write_media
from hypothesis import given
from hypothesis import strategies as st
from tones import RATE, speak, write_recording, write_tone_corpus

from asrkit.corpora.kaldi import read_data_directory, write_data_directory
from asrkit.formats.lines import split_words
from asrkit.formats.tables import read_table
from asrkit.records import UNSPLIT, Corpus, PrepOptions, Segment, Utterance
from asrkit.stages import prep_audio
from asrkit.stages.prep import prepare


def snapshot(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()}


def test_faults_of_tables_audio_and_lexicon_come_in_one_pass(cli, tmp_path):
    source = tmp_path / "in"
    for name in "good", "twice", "cut":
        write_recording(source / f"{name}.wav", "ab ba")
    (source / "cut.wav").write_bytes((source / "cut.wav").read_bytes()[:9000])
    soundfile.write(source / "nan.wav", np.full(RATE, np.nan), RATE, subtype="FLOAT")
    lost = [f"lost{number:02}" for number in range(30)]
    (source / "wav.scp").write_text("".join(f"{key} {key}.wav\n" for key in ["good", "twice", "cut", "nan", *lost]))
    (source / "text").write_text(
        "".join(f"{key} ab\n" for key in ["good", "twice", "twice", "cut", "nan", "lone", *lost])
    )
    before = snapshot(source)
    error = cli("prep", "kaldi", source, tmp_path / "exp", "--lexicon", tmp_path / "absent.dic", status=1).err
    for expected in "35 problems", "text, line 3: the id twice", "text, line 6: lone is not in wav.scp", "absent.dic":
        assert expected in error
    assert all(f"{key}.wav" in error for key in ["cut", "nan", *lost])
    assert "the id twice" in cli("prep", "kaldi", source, tmp_path / "exp", "--drop-bad", status=1).err
    assert not (tmp_path / "exp").exists()
    assert snapshot(source) == before


def test_processes_find_what_threads_do(cli, tmp_path, monkeypatch):
    source = write_tone_corpus(tmp_path / "in", speakers=2, recordings=3)
    (source / "s1/1.wav").write_text("not audio")
    cli("prep", "folder", source, tmp_path / "threads", "--set", "x", "--drop-bad")
    monkeypatch.setattr(prep_audio, "_FEWEST_FOR_PROCESSES", 1)
    cli("prep", "folder", source, tmp_path / "processes", "--set", "x", "--drop-bad")
    for name in "utt2dur", "dropped", "reco2checksum", "reco2signature":
        assert read_table(tmp_path / "threads/data/x" / name) == read_table(tmp_path / "processes/data/x" / name) != {}


def test_a_second_prep_looks_only_into_audio_that_changed(cli, tmp_path, monkeypatch):
    source = write_tone_corpus(tmp_path / "in", speakers=2, recordings=3)
    soundfile.write(source / "s0/0.wav", np.zeros(RATE), RATE)
    command = "prep", "folder", source, tmp_path / "exp", "--set", "x"
    cli(*command)
    looked, inspect = [], prep_audio._inspect
    monkeypatch.setattr(prep_audio, "_inspect", lambda audio, *rest: looked.append(audio) or inspect(audio, *rest))
    assert "their audio is silent: s0-0" in cli(*command).err
    assert not looked

    (source / "s1/1.wav").write_bytes((source / "s1/1.wav").read_bytes()[:2000])
    assert "1.wav: the audio is truncated" in cli(*command, status=1).err
    assert looked == [str(source / "s1/1.wav")]
    assert "no channel 2" in cli(*command, "--channel", "2", status=1).err
    (tmp_path / "exp/data/x" / prep_audio.AUDIO_FACTS).write_bytes(b"\xff")
    assert "their audio is silent: s0-0" in cli(*command, "--drop-bad").err


def test_a_second_prep_warns_again_of_a_cut_mp3(cli, tmp_path):
    path = write_media(
        tmp_path / "a.mp3", np.sin(np.arange(RATE))[:, None], RATE, "mp3", "mp3", options={"write_xing": "0"}
    )
    path.write_bytes(path.read_bytes()[:-10])
    path.with_suffix(".txt").write_text("a")
    command = [sys.executable, "-m", "asrkit", "prep", "folder", tmp_path, tmp_path / ".exp", "--set", "x"]
    for _ in range(2):
        assert b"ends in the middle of a frame" in subprocess.run(command, capture_output=True, check=True).stderr


def test_hours_speakers_and_durations_are_printed(cli, tmp_path):
    for name, seconds in {"ann/1": 1, "ann/2": 2, "bob/1": 69}.items():
        write_recording(tmp_path / f"in/{name}.wav", "a")
        soundfile.write(tmp_path / f"in/{name}.wav", np.resize(speak("a"), seconds * 8000), 8000)
    printed = cli("prep", "folder", tmp_path / "in", tmp_path / "exp", "--set", "x").out
    assert "x: 3 utterances, 2 speakers, 1.2 minutes, 0.02 hours, each 1.00 to 69.00 s, median 2.00" in printed


def test_silent_and_tiny_clips_are_named_and_kept(cli, tmp_path):
    for name, samples in {"mute": np.zeros(RATE), "tiny": speak("a")[3000:3100]}.items():
        write_recording(tmp_path / f"in/{name}.wav", "a")
        soundfile.write(tmp_path / f"in/{name}.wav", samples, RATE)
    warnings = cli("prep", "folder", tmp_path / "in", tmp_path / "exp", "--set", "x").err
    assert "their audio is silent: mute" in warnings
    assert "nothing can be recognised in them: tiny" in warnings
    assert list(read_table(tmp_path / "exp/data/x/text")) == ["mute", "tiny"]


@pytest.mark.parametrize("loss", ["damaged", "missing"])
def test_a_dropped_test_utterance_counts_as_deleted(cli, trained, tmp_path, loss):
    for name, text in {"1": "ab ba", "2": "é béa ab"}.items():
        write_recording(tmp_path / f"in/{name}.wav", text)
    (tmp_path / "in/README.txt").write_text("Two recordings of tones.")
    if loss == "damaged":
        (tmp_path / "in/2.wav").write_text("not audio")
        assert "give --drop-bad" in cli("prep", "folder", tmp_path / "in", trained, "--set", "test", status=1).err
    else:
        (tmp_path / "in/2.wav").unlink()
    found = cli("prep", "folder", tmp_path / "in", trained, "--set", "test", "--drop-bad", "--json")["sets"]["test"]
    assert (found["utterances"], found["dropped"]) == (1, 1)
    assert list(read_table(trained / "data/test/dropped")) == ["2"]
    cli("decode", trained)
    score = cli("score", trained, "--json")
    assert (score["errors"], score["reference_tokens"]) == (3, 5)


def test_a_doubtful_cut_is_scored_but_not_trained_on(tmp_path):
    write_recording(audio := tmp_path / "in/a.wav", "ab")
    corpus = Corpus({UNSPLIT: [Utterance(key, key, audio, ["ab"], is_doubtful=key == "b") for key in "ab"]})
    for name, kept in {"train": ["a"], "test": ["a", "b"]}.items():
        prepare(corpus, audio.parent, tmp_path / "exp", PrepOptions(name))
        assert list(read_table(tmp_path / "exp/data" / name / "text")) == kept


def test_what_test_shares_with_train_and_what_train_lacks(cli, tmp_path):
    exp = tmp_path / "exp"
    for name, text in {"train/ann/1": "ab", "train/bob/1": "ba", "test/ann/2": "béa", "test/cy/1": "bb"}.items():
        write_recording(tmp_path / f"{name}.wav", text)
    (tmp_path / "test/cy/1.txt").write_text("Ab.")
    soundfile.write(tmp_path / "test/cy/2.flac", soundfile.read(tmp_path / "train/bob/1.wav", dtype="int16")[0], RATE)
    (tmp_path / "test/cy/2.txt").write_text("aa")
    cli("prep", "folder", tmp_path / "test", exp, "--set", "test")
    assert cli("prep", "folder", tmp_path / "train", exp, "--set", "train", "--json")["against_train"]["test"] == {
        "shared_speakers": ["ann"],
        "shared_sentences": ["cy-1"],
        "shared_audio": ["cy-2"],
        "unseen_units": [".", "A", "é"],
    }
    assert (
        "never in train, so no model can learn them: ., A, é (U+00E9)"
        in cli("prep", "folder", tmp_path / "test", exp, "--set", "test").err
    )


def test_units_and_noise_markers_are_stored_and_outlast_other_sets(cli, tmp_path):
    exp = tmp_path / "exp"
    for name, text in {"train": "t͡ʃa55 <cough> ta ʃa", "test": "t͡ʃa21 [dog] |a"}.items():
        write_recording(tmp_path / name / "1.wav", "ab"[: len(name) - 3])
        (tmp_path / name / "1.txt").write_text(text)
    (tmp_path / "units").write_text("t͡ʃ\nt\nʃ\na\n55\n21\n")
    (tmp_path / "noise").write_text("<cough>\n[dog]\n")
    (tmp_path / "lexicon").write_text("ta t a\n")
    cli(
        "prep",
        "folder",
        tmp_path / "train",
        exp,
        "--set",
        "train",
        "--units",
        tmp_path / "units",
        "--noise",
        tmp_path / "noise",
    )
    warnings = cli("prep", "folder", tmp_path / "test", exp, "--set", "test", "--lexicon", tmp_path / "lexicon").err
    assert "no model can learn them: 21, |" in warnings
    assert "in no unit of --units: |" in warnings
    assert (exp / "lang/units.txt").read_text() == (tmp_path / "units").read_text()
    assert read_table(exp / "data/test/text") == {"1": "t͡ʃa21 [dog] |a"}


def test_an_experiment_inside_its_corpus_is_no_part_of_it(cli, trained_once, tmp_path):
    source = write_tone_corpus(tmp_path / "in", speakers=2, recordings=2)
    shutil.copytree(trained_once, source / "exp")  # its tokens.txt is no transcript
    result = cli("prep", "folder", source, source / "exp", "--set", "test", "--json")
    assert (result["not_used"], result["sets"]["test"]["dropped"]) == ({}, 0)


words = st.text(st.sampled_from("aé|'’ʃ͡5\"<>#中 "), max_size=8).map(split_words)
keys = st.text(st.sampled_from("aB-_é1中"), min_size=1, max_size=4)


@given(st.dictionaries(keys, st.tuples(keys, keys, words, st.integers(0, 10**8), st.integers(1, 10**6)), min_size=1))
def test_a_data_directory_is_read_back_to_the_sample(tmp_path_factory, rows):
    directory = tmp_path_factory.mktemp("data")
    utterances = [
        Utterance(key, speaker, directory / take, text, Segment(take, first / RATE, (first + count) / RATE))
        for key, (speaker, take, text, first, count) in sorted(rows.items())
    ]
    entries = {item.recording: item.recording for item in utterances}
    durations = {key: row[-1] / RATE for key, row in rows.items()}
    write_data_directory(directory, utterances, durations, entries, dict.fromkeys(entries, 1e4))
    assert read_data_directory(directory, [directory]) == utterances
    assert (lines := (directory / "text").read_bytes().splitlines()) == sorted(lines)
