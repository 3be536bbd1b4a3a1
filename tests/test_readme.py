"""The README's commands and the manual's Python, run as they are written, offline and with tiny models."""

import os
import re
import subprocess
import sys

import huggingface_hub.constants
import numpy as np
import pytest
import soundfile
from manual import DOCS, README, asrkit_calls, run_python_examples, section
from praatio import textgrid
from tiny_published import write_published
from tones import RATE, TINY_MODEL, speak, write_tone_corpus

import asrkit
from asrkit.records import DEFAULT_MODEL


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def follow(cli, tmp_path):
    """Runs a section's commands, each with any further arguments given under its name, and returns their outputs."""

    def run(heading, **further):
        calls = asrkit_calls(section(README, heading), tmp_path)
        return [cli(*arguments, *further.get(arguments[0], ())).out for arguments in calls]

    return run


@pytest.fixture(scope="module")
def hub_cache(tmp_path_factory):
    cache, commit = tmp_path_factory.mktemp("hub"), "0" * 40
    repository = cache / f"models--{DEFAULT_MODEL.replace('/', '--')}"
    write_published(repository / "snapshots" / commit, "parakeet")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    return cache


@pytest.fixture
def tiny_default_model(hub_cache, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(hub_cache))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def spoken(demo_corpus, tmp_path):
    """Writes the examples' recordings, from a few of the demo's sentences, and gives their text."""
    sentences = sorted(demo_corpus.glob("TEST/*/*/*.OPUS"))[:3]
    samples = np.concatenate([soundfile.read(path)[0] for path in sentences])
    for name in "chapter.mp3", "interview.mp3":
        soundfile.write(tmp_path / name, samples, RATE)
    text = "".join(path.with_suffix(".TXT").read_text().split(maxsplit=2)[2] for path in sentences)
    (tmp_path / "chapter.txt").write_text(text)
    return text


def test_completion_is_installed(tmp_path):
    (arguments,) = asrkit_calls(section(README, "Install"), tmp_path)
    in_bash = ["bash", "-c", '"$@"; exit', "-", sys.executable, "-m", "asrkit"]  # it looks for its parent shell
    subprocess.run([*in_bash, *arguments], env=os.environ | {"HOME": str(tmp_path)}, check=True)
    assert "asrkit" in (tmp_path / ".bashrc").read_text()


def test_the_demo_runs_without_the_makefile(follow, tmp_path):
    outputs = follow("Run the demo", train=[*TINY_MODEL, "training.epochs=1", "training.batch_seconds=60"])
    assert "%WER" in "".join(outputs)
    assert "<audio" in (tmp_path / "exp/demo/report.html").read_text()


def test_a_folder_is_learned_scored_and_aligned(follow, tmp_path):
    write_tone_corpus(tmp_path / "recordings")
    soundfile.write(tmp_path / "new.wav", speak("ba é ab"), RATE)
    outputs = follow("Train on your own recordings", train=TINY_MODEL)
    assert float(re.search(r"%WER ([\d.]+)", "".join(outputs))[1]) < 20
    assert (tmp_path / "exp/mine/align/default/test/words.ctm").read_text()
    assert outputs[-1] == "ba é ab\n"


def test_a_recording_is_transcribed_and_subtitled(follow, tiny_default_model, spoken, tmp_path):
    text, _ = follow("Transcribe and subtitle a recording")
    cues = (tmp_path / "subtitles/interview.srt").read_text()
    assert re.sub(r"\d+\n.* --> .*\n", "", cues).split() == text.split() != []


def test_a_chapter_is_aligned(follow, spoken, tmp_path):
    follow("Align a chapter with its text", align=["--model", "builtin"])  # a random model would match no text
    grid = textgrid.openTextgrid(tmp_path / "chapter.TextGrid", includeEmptyIntervals=False)
    assert [word.label for word in grid.getTier("words").entries] == spoken.split()


def test_the_script_decodes_what_it_learned(capsys):
    assert run_python_examples(README.read_text(), capsys) == "a cat\n"


@pytest.mark.parametrize("name", asrkit.__all__)
def test_each_public_name_has_an_example_that_runs(name, cli, tiny_default_model, spoken, capsys):
    cli("lm", "--text", "chapter.txt", "-o", "lm.arpa")
    assert run_python_examples(section(DOCS / "api.md", f"`{name}`"), capsys)
