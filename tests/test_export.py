"""Features as Kaldi's archives."""

import errno
import struct

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from tones import RATE, speak, write_tone_corpus

import asrkit
from asrkit.errors import AsrkitError
from asrkit.formats.kaldi_archive import script_text, write_archive
from asrkit.stages import export

KEYS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1)
MATRICES = arrays(st.sampled_from([np.float32, np.float64]), array_shapes(min_dims=2, max_dims=2))


def follow(script):
    """The matrices that a script's lines point at."""
    matrices = {}
    for line in script.splitlines():
        key, place = line.split(b" ", 1)
        path, offset = place.rsplit(b":", 1)
        with open(path, "rb") as file:  # noqa: PTH123
            file.seek(int(offset) - len(key) - 1)
            assert file.read(len(key) + 3) == key + b" \0B"
            token, _, rows, _, columns = struct.unpack("<3sbibi", file.read(13))
            values = np.fromfile(file, {b"FM ": "<f4", b"DM ": "<f8"}[token], rows * columns)
        matrices[key.decode()] = values.reshape(rows, columns)
    return matrices


@pytest.fixture
def exp(cli, tmp_path):
    corpus = write_tone_corpus(tmp_path / "corpus", speakers=2, recordings=3)
    soundfile.write(corpus / "s1/2.wav", speak("a")[:100], RATE)
    cli("prep", "folder", corpus, tmp_path / "exp", "--set", "train")
    return tmp_path / "exp"


def test_the_bytes_are_those_that_kaldi_writes(tmp_path):
    """From `copy-feats ark,t:- ark:-`, given `a [ 1 2 ]` and `b [ ]`."""
    write_archive(tmp_path / "a.ark", [("a", np.array([[1, 2]], np.float16)), ("b", np.empty((0, 2), np.float32))])
    expected = "6120 0042 464d20 0401000000 0402000000 0000803f 00000040 6220 0042 464d20 0400000000 0400000000"
    assert (tmp_path / "a.ark").read_bytes() == bytes.fromhex(expected)


@settings(max_examples=25)
@given(st.dictionaries(KEYS, MATRICES, max_size=4))
def test_any_matrices_come_back(tmp_path_factory, matrices):
    path = tmp_path_factory.getbasetemp() / "my é.ark"
    found = follow(script_text(path, write_archive(path, ((key, matrix.T) for key, matrix in matrices.items()))))
    assert list(found) == list(matrices)
    for key, matrix in matrices.items():
        np.testing.assert_array_equal(found[key], matrix.T, strict=True)


@pytest.mark.parametrize("key", ["", "a b", "a\nb", "a\0"])
def test_an_id_cannot_forge_an_entry(tmp_path, key):
    with pytest.raises(AsrkitError, match="Kaldi takes no id"):
        write_archive(tmp_path / "a.ark", [(key, np.ones((1, 1)))])


def test_export(cli, exp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "s1-2 (shorter than a frame)" in cli("export", "features", exp, "-o", "out", "features.bins=23").err
    monkeypatch.chdir(exp)
    features, statistics = (follow((tmp_path / "out/train" / name).read_bytes()) for name in ("feats.scp", "cmvn.scp"))
    assert list(features) == ["s0-0", "s0-1", "s0-2", "s1-0", "s1-1"]
    for key, matrix in features.items():
        samples = soundfile.read(tmp_path / "corpus" / f"{key.replace('-', '/')}.wav", dtype="float32")[0]
        np.testing.assert_allclose(matrix, asrkit.fbank(torch.from_numpy(samples), RATE, 23), atol=1e-4)
    lengths = "".join(f"{key} {len(matrix)}\n" for key, matrix in features.items())
    assert (tmp_path / "out/train/utt2num_frames").read_text() == lengths
    frames = np.concatenate([features["s1-0"], features["s1-1"]], dtype=np.float64)
    np.testing.assert_allclose(statistics["s1"], [[*frames.sum(0), len(frames)], [*np.square(frames).sum(0), 0]])


def test_a_failed_export_leaves_the_earlier_one_and_the_users_files(cli, exp, tmp_path, monkeypatch):
    (out := tmp_path / "out").mkdir()
    (out / "text").write_text("mine")
    command = ("export", "features", exp, "--set", "train", "-o", out)
    cli(*command)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert before["text"] == b"mine" and before["feats.scp"]

    def fill_the_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(export, "write_table", fill_the_disk)
    assert "No space left" in cli(*command, "features.kind=mfcc", status=1).err
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
