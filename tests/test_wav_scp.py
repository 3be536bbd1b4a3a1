"""Commands in a wav.scp: those that we read ourselves, those that we run, and those that we write for Kaldi."""

import io
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from tones import RATE, speak, write_recording

from asrkit.formats.tables import read_table
from asrkit.formats.wav_scp import AudioSource, format_entry, parse_entry
from asrkit.stages.workspace import Workspace


@pytest.mark.parametrize(
    ("entry", "path", "channel"),
    [
        ("/a/long one.wav", "/a/long one.wav", None),
        ("/kaldi/tools/sph2pipe_v2.5/sph2pipe -f wav /a/b.WAV|", "/a/b.WAV", None),
        ("sph2pipe -f wav -p -c 2 a.sph |", "a.sph", 2),
        ("sph2pipe -f wav -p -c 1 a.sph | sox - -r 16000 -t wav - |", "a.sph", 1),
        ("flac -c -d -s '/a/it'\"'\"'s (1).flac' |", "/a/it's (1).flac", None),
        ("flac --decode --stdout a.flac 2>/dev/null |", "a.flac", None),
        ('sox "a b.mp3" -t wav -r 16k -b 16 -e signed - channels 1 |', "a b.mp3", None),
        ("sox -t flac a.flac -t wav - remix 2 |", "a.flac", 2),
        ("cat a.wav |", "a.wav", None),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le -|", "a.m4a", None),
        # Lhotse's export
        ("ffmpeg -threads 1 -i a.flac -ar 16000 -map_channel 0.0.1  -f wav -threads 1 pipe:1 |", "a.flac", 2),
        ("sph2pipe a.sph -f wav -c 1 -p | ffmpeg -threads 1 -i pipe:0 -ar 8000 -f wav -threads 1 pipe:1 |", "a.sph", 1),
    ],
)
def test_a_command_that_only_decodes_stands_for_its_file(entry, path, channel):
    assert parse_entry(entry) == (path, channel)


@pytest.mark.parametrize(
    "entry",
    [
        "sox a.wav -t wav - speed 0.9 |",
        "sox --vol 2 a.wav -t wav - |",
        "sox -r 8000 a.wav -t wav - |",
        "sox a.wav b.wav -t wav - |",
        "sox a.wav -t wav - remix 1,2 |",
        "sox a.wav -t wav - | sox - -t wav - trim 1 |",
        "sph2pipe -f wav -t 1:2 a.sph |",
        "flac -cds --skip=100 a.flac |",
        "flac -cds $HOME/a.flac |",
        "flac -cds `id` |",
        "flac -cds a.flac; id |",
        "flac -cds *.flac |",
        "flac -cds 'a.flac |",
        "ffmpeg -ss 5 -i a.mp3 -f wav - |",
        "ffmpeg -i http://localhost/a.mp3 -f wav - |",
        "cat - |",
        "cat a.wav ||",
        "|",
    ],
)
def test_any_other_command_is_not_taken_for_a_file(entry):
    assert parse_entry(entry) is None


paths = st.text(st.sampled_from("ab é'\"|;$`*?()[]\\#~&-:1"), min_size=1).map(lambda name: f"/{name}")


@given(paths, st.none() | st.integers(1, 8), st.sampled_from(["WAV", "FLAC", "MP3"]), st.booleans())
def test_what_we_write_we_read_back(path, channel, container, is_plain):
    source = AudioSource(path, None if is_plain else channel)
    assert parse_entry(format_entry(source, container, is_plain).strip()) == source


@pytest.mark.skipif(not (shutil.which("sox") and shutil.which("ffmpeg")), reason="needs sox and ffmpeg")
@pytest.mark.parametrize("name", ["it's $x (1).flac", "a[1].wav", "b.ogg"])
def test_a_shell_turns_our_entries_into_the_wav_that_kaldi_reads(cli, tmp_path, name):
    write_recording(path := tmp_path / "in" / name, "ab")
    soundfile.write(path, np.stack([speak("ba"), speak("ab")], axis=1), RATE)
    cli("prep", "folder", path.parent, tmp_path / "exp", "--set", "x", "--channel", 2)
    (entry,) = read_table(tmp_path / "exp/data/x/wav.scp").values()
    printed = subprocess.run(entry.removesuffix("|"), shell=True, capture_output=True, check=True).stdout
    with soundfile.SoundFile(io.BytesIO(printed)) as file:
        assert (file.format, file.subtype, file.channels) == ("WAV", "PCM_16", 1)
        np.testing.assert_allclose(file.read(9000), soundfile.read(path)[0][:9000, 1], atol=1e-3)


def kaldi_directory(directory, **tables):
    directory.mkdir(exist_ok=True)
    for name, content in tables.items():
        (directory / name.replace("_", ".")).write_text(content)
    return directory


def test_commands_run_only_when_allowed_and_only_in_prep(cli, tmp_path):
    write_recording(tmp_path / "a.wav", "ab")
    command = f"echo >> {tmp_path}/runs; cat {tmp_path}/a.wav |"
    source, exp = (
        kaldi_directory(tmp_path / "in", wav_scp=f"../../u {command}\n", text="../../u ab\n"),
        tmp_path / "exp",
    )
    assert "--allow-commands" in cli("prep", "kaldi", source, exp, "--set", "x", status=1).err
    assert not (tmp_path / "runs").exists()
    cli("prep", "kaldi", source, exp, "--set", "x", "--allow-commands")
    moved = exp.rename(tmp_path / "moved")
    assert cli("features", moved, "--json")["sets"]["x"]["frames"] == 58
    kaldi_directory(moved / "data/x", wav_scp=f"../../u {command}\n")
    assert "commands are not run" in cli("features", moved, status=1).err
    assert (tmp_path / "runs").read_text() == "\n"


def test_a_command_that_fails_part_way_is_named(cli, tmp_path):
    write_recording(tmp_path / "a.wav", "ab")
    entry = f"u (cat {tmp_path}/a.wav; echo no licence >&2; exit 3) | cat |"
    source = kaldi_directory(tmp_path / "in", wav_scp=entry, text="u ab")
    error = cli("prep", "kaldi", source, tmp_path / "exp", "--set", "x", "--allow-commands", status=1).err
    assert "wav.scp, line 1: the command of u failed with status 3 (no licence)" in error


def test_the_sides_of_a_call_are_recordings_of_their_own(cli, tmp_path):
    soundfile.write(tmp_path / "call.sph", np.stack([speak("a"), speak("b")], axis=1), RATE, format="NIST")
    source = kaldi_directory(
        tmp_path / "in",
        wav_scp=f"B sph2pipe -f wav -p -c 2 {tmp_path}/call.sph |\nboth {tmp_path}/call.sph\n",
        segments="u1 B 0 -1\nu2 both 0 -1 0\nu3 both 0 -1 1\n",
        text="u1 b\nu2 a\nu3 b\n",
    )
    cli("prep", "kaldi", source, tmp_path / "exp", "--set", "x")
    assert [item.channel for item in Workspace(tmp_path / "exp").utterances("x")] == [2, 1, 2]


def test_another_channel_makes_features_stale(cli, tmp_path):
    write_recording(tmp_path / "in/a.wav", "ab")
    soundfile.write(tmp_path / "in/a.wav", np.stack([speak("a"), speak("b")], axis=1), RATE)
    skipped = []
    for channel in 1, 1, 2:
        cli("prep", "folder", tmp_path / "in", tmp_path / "exp", "--set", "x", "--channel", channel)
        skipped.append(cli("features", tmp_path / "exp", "--json")["skipped"])
    assert skipped == [False, True, False]
    assert "channel" in cli("prep", "folder", tmp_path / "in", tmp_path / "exp", "--channel", 3, status=1).err
