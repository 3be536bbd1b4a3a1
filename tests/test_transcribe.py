"""`transcribe` and `Recognizer`, with a model that has learned the tone corpus."""

import io
import json
import re
import sys
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from praatio import textgrid
from tones import RATE, SYMBOL_SECONDS, TINY_MODEL, WORDS, speak, write_recording

import asrkit
from asrkit.formats.ctm import read_ctm
from asrkit.formats.tables import read_table


@pytest.fixture(scope="module")
def recognizer(trained_once):
    return asrkit.Recognizer(trained_once)


@pytest.fixture
def transcribe(cli, trained_once):
    return lambda *arguments, status=0: cli("transcribe", *arguments, "--model", trained_once, status=status)


def write(path, text="ab béa é", rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, speak(text, rate), rate)
    return path


def test_it_writes_what_decode_writes(cli, trained, recognizer):
    decoded = read_ctm(trained / cli("decode", trained, "--json")["output"] / "words.ctm")
    audio = read_table(trained / "data/test/wav.scp")
    for key, transcript in zip(audio, recognizer.transcribe(audio.values()), strict=True):
        assert transcript.text == " ".join(word.label for word in decoded[key])
        np.testing.assert_allclose(
            [word[1:] for word in transcript.words], [word[1:] for word in decoded[key]], atol=0.02
        )


@pytest.mark.parametrize(("name", "rate", "channels"), [("a.wav", 44100, 2), ("a.flac", 96000, 6), ("a.wav", 22051, 1)])
def test_any_rate_and_channel_count(recognizer, tmp_path, name, rate, channels):
    soundfile.write(tmp_path / name, np.tile(speak("ab béa é", rate)[:, None], channels), rate)
    found, expected = recognizer.transcribe([tmp_path / name, write(tmp_path / "plain.wav")])
    assert found.text == expected.text == "ab béa é"
    np.testing.assert_allclose([word.start for word in found.words], [word.start for word in expected.words], atol=0.04)


def test_channels_that_cancel_and_names_that_are_not_utf8(recognizer, tmp_path):
    soundfile.write(tmp_path / "a.wav", speak("ab é")[:, None] * [1, -1], RATE)
    assert recognizer.transcribe((tmp_path / "a.wav").rename(tmp_path / "caf\udce9.wav"))[0].text == "ab é"


def test_a_header_that_hides_the_audio_is_not_taken_for_silence(recognizer, tmp_path):
    content = write(tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(content[:40] + bytes(4) + content[44:])
    assert recognizer.transcribe(tmp_path / "a.wav")[0].text == "ab béa é"


@pytest.mark.parametrize("options", [{}, {"beam": 4}])
@pytest.mark.parametrize("rate", [RATE, 16003])
def test_minutes_with_no_pause_lose_no_word_and_do_not_drift(trained_once, tmp_path, options, rate):
    words = list(np.random.default_rng(0).choice(WORDS, 700))
    (transcript,) = asrkit.Recognizer(trained_once, **options).transcribe(
        write(tmp_path / "a.wav", " ".join(words), rate)
    )
    assert transcript.text.split() == words
    starts = np.cumsum([1] + [len(word) + 1 for word in words[:-1]]) * round(SYMBOL_SECONDS * rate) / rate
    errors = np.array([word.start for word in transcript.words]) - starts
    assert abs(errors).max() < SYMBOL_SECONDS
    assert abs(errors[:150].mean() - errors[-150:].mean()) < 0.015
    assert all(one.end <= other.start for one, other in pairwise(transcript.words))


def test_silence_gives_no_words_and_parts_those_around_it(recognizer, tmp_path):
    random, time = np.random.default_rng(0), np.arange(40 * RATE) / RATE
    silences = [np.zeros(0), np.zeros(10), np.zeros(RATE // 4), np.zeros(40 * RATE), np.full(RATE, 0.2)]
    silences += [random.normal(0, size, length) for size in (1e-4, 0.1) for length in (RATE, len(time))]
    silences.append(0.1 * np.sin(2 * np.pi * 400 * time) + random.normal(0, 1e-3, len(time)))
    for number, samples in enumerate(silences):
        soundfile.write(tmp_path / f"{number}.wav", samples, RATE)
    assert [transcript.text for transcript in recognizer.transcribe(tmp_path.iterdir())] == [""] * len(silences)
    hiss = random.normal(0, 0.003, 31 * RATE)
    soundfile.write(tmp_path / "a.wav", np.concatenate([hiss, speak("ab"), hiss, speak("ba"), hiss]), RATE)
    words = recognizer.transcribe(tmp_path / "a.wav")[0].words
    assert [(word.word, round(word.start)) for word in words] == [("ab", 31), ("ba", 63)]


def test_every_format(transcribe, tmp_path):
    forms = [part for form in ("txt", "json", "srt", "VTT", "ctm", "TextGrid") for part in ("--format", form)]
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), RATE)
    assert transcribe(write(tmp_path / "my talk.wav"), tmp_path / "empty.wav", *forms, "-o", tmp_path / "out").out == ""
    files = {path.suffix[1:]: path for path in (tmp_path / "out").glob("my talk.*")}
    content = json.loads(files["json"].read_text())
    words = [(word["word"], word["start"], word["end"], word["confidence"]) for word in content["words"]]
    assert (files["txt"].read_text(), content["text"], content["duration"]) == ("ab béa é\n", "ab béa é", 1.5)
    assert all(0.5 < word[3] <= 1 for word in words)
    assert [(*word[:2], round(word.end, 3), word[3]) for word in read_ctm(files["ctm"])["my_talk"]] == words
    grid = textgrid.openTextgrid(files["TextGrid"], includeEmptyIntervals=False)
    assert [(label, start, end) for start, end, label in grid.getTier("words").entries] == [word[:3] for word in words]
    assert re.fullmatch(r"1\n00:00:00,\d{3} --> 00:00:01,500\nab béa é\n\n", files["srt"].read_text())
    assert re.fullmatch(r"WEBVTT\n\n00:00:00.\d{3} --> 00:00:01.500\nab béa é\n\n", files["vtt"].read_text())
    assert len(list((tmp_path / "out").glob("empty.*"))) == 6


def test_printing(transcribe, tmp_path):
    one, other = write(tmp_path / "one.wav", "ab"), write(tmp_path / "other.wav", "ba é")
    assert transcribe(one).out == "ab\n"
    assert transcribe(tmp_path, one).out == "one ab\nother ba é\n"
    assert [json.loads(line)["text"] for line in transcribe(other, one, "--format", "json").out.splitlines()] == [
        "ba é",
        "ab",
    ]
    assert [item["audio"] for item in transcribe(one, other, "--json")["transcripts"]] == [str(one), str(other)]
    assert "-o DIR" in transcribe(one, other, "--format", "srt", status=2).err


@pytest.mark.parametrize("length", [None, b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f"])
def test_standard_input_with_the_lengths_that_pipes_give(transcribe, tmp_path, monkeypatch, length):
    content = write(tmp_path / "a.wav").read_bytes()
    content = content[:4] + length + content[8:40] + length + content[44:] if length else content
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
    transcribe("-", "-o", tmp_path)
    assert (tmp_path / "stdin.txt").read_text() == "ab béa é\n"
    assert "error: -: cannot read the audio" in transcribe("-", status=1).err


def test_bad_files_are_named_and_stop_nothing(transcribe, recognizer, tmp_path):
    write(tmp_path / "in/a.wav", "ab"), write(tmp_path / "in/z.wav", "ba")
    (tmp_path / "in/b.wav").write_text("not audio")
    (tmp_path / "in/c.m4a").write_text("not readable")
    soundfile.write(tmp_path / "in/d.wav", np.append(speak("ab " * 200), np.nan), RATE, "FLOAT")
    errors = transcribe(tmp_path / "in", tmp_path / "absent.wav", "-o", tmp_path / "out", status=1).err
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"a.txt": "ab\n", "z.txt": "ba\n"}
    assert all(
        part in errors
        for part in ("2 of 6", "b.wav: cannot", "c.m4a: cannot", "d.wav: the audio holds NaN", "absent.wav")
    )
    with pytest.raises(asrkit.AsrkitError, match=r"b\.wav: cannot read"):
        recognizer.transcribe([tmp_path / "in/a.wav", tmp_path / "in/b.wav"])
    assert "holds no audio files" in transcribe(tmp_path / "out", status=1).err


def test_inputs_with_one_stem_get_their_own_outputs(transcribe, tmp_path):
    texts = {"x/a.wav": "ab", "y/A.wav": "ba", "y/a.flac": "é", "x-a.wav": "béa", "b.wav": "ab é"}
    for name, text in texts.items():
        write(tmp_path / "in" / name, text)
    transcribe(tmp_path / "in", "-o", tmp_path / "out")
    written = {path.stem: path.read_text().strip() for path in (tmp_path / "out").iterdir()}
    assert written == {"x-a-2": "ab", "y-A-wav": "ba", "y-a-flac": "é", "x-a": "béa", "b": "ab é"}


def test_no_earlier_text_is_lost(transcribe, tmp_path):
    audio, output = write(tmp_path / "a.wav", "ab"), tmp_path / "out"
    (tmp_path / "a.txt").write_text("a reference")
    assert "already beside its audio" in transcribe(audio, "-o", tmp_path, status=1).err
    assert (tmp_path / "a.txt").read_text() == "a reference"
    transcribe(audio, "-o", output)
    (output / "a.txt").write_text("corrected")
    transcribe(audio, "-o", output), transcribe(audio, "-o", output)
    assert {path.name: path.read_text() for path in output.iterdir()} == {"a.txt": "ab\n", "a.txt.~1~": "corrected"}
    transcribe(audio, "-o", tmp_path, "--overwrite")
    assert (tmp_path / "a.txt").read_text() == "ab\n"


def test_the_search_options_take_effect(cli, trained, tmp_path):
    audio, words = write(tmp_path / "a.wav", "ab béa"), tmp_path / "words"
    words.write_text("AB\nBÉ\n")
    assert cli("transcribe", audio, "--model", trained, "--lexicon", words).out.split()[:2] == ["ab", "bé"]
    (tmp_path / "text").write_text("ab ba\n" * 9)
    cli("lm", trained, "--text", tmp_path / "text", "--name", "other")
    assert (
        "béa"
        not in cli("transcribe", audio, "--model", trained, "--lm", "other", "--lm-weight", "9", "--beam", "999").out
    )
    words.write_text("ba\n")
    for hotwords in words, ["ba"]:
        assert (
            "ba"
            in asrkit.Recognizer(trained, hotwords=hotwords, hotword_bonus=20, beam=999)
            .transcribe(audio)[0]
            .text.split()
        )


def test_a_model_normalised_by_speaker_works_on_a_lone_file(cli, trained, tmp_path):
    cli("train", trained, *TINY_MODEL, "features.normalise=speaker", "--name", "speaker")
    texts = ["é", "ab", "ba béa", "ab ab é ba"]
    for number, text in enumerate(texts):
        write_recording(tmp_path / f"{number}.wav", text)
    threads = torch.get_num_threads()
    assert [found.text for found in asrkit.Recognizer(trained).transcribe(sorted(tmp_path.glob("*.wav")))] == texts
    assert torch.get_num_threads() == threads
