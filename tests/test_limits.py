"""Text of any origin is read faithfully or refused, and no input can take all the memory or run code."""

import gzip
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from tones import TINY_MODEL

from asrkit.errors import AsrkitError
from asrkit.formats import arpa, lines
from asrkit.formats.arpa import Arpa, Ngrams, read_arpa, write_arpa
from asrkit.formats.lines import read_bytes, read_lines, read_text, text_encoding, write_lines
from asrkit.models.pretrained.checkpoint import read_weights
from asrkit.models.pretrained.files import find_published
from asrkit.models.pretrained.vocabulary import read_units
from asrkit.stages import train

WORDS = st.text(st.characters(categories=["L", "M", "N", "P", "S"]), min_size=1, max_size=6)
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
from asrkit.cli.main import main
main()
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("limits") / "file"


@given(
    st.lists(st.lists(WORDS, max_size=3).map(" ".join), max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_lines_read_the_same_however_they_were_saved(file, written, encoding, ending, pack):
    expected = [(number, line) for number, line in enumerate(written, start=1) if line]
    file.write_bytes(pack(ending.join(written).encode(encoding)))
    assert list(read_lines(file)) == expected
    write_lines(file, written)
    assert list(read_lines(file)) == expected


@given(st.sampled_from([b"", b"\x1f\x8b", b"\xff\xfe"]), st.binary(), st.sampled_from([None, "cp1252", "gbk"]))
def test_any_bytes_are_text_or_are_refused_by_name(file, start, content, encoding):
    file.write_bytes(start + content)
    try:
        with text_encoding(encoding):
            assert not {"\r", "\0", "\ufeff"} & set(read_text(file))
    except AsrkitError as error:
        assert str(error).startswith(str(file))


def test_a_stated_encoding_is_offered_where_it_can_be_given_and_garbles_nothing(file):
    file.write_bytes("a\nété\n".encode("cp1252"))
    with pytest.raises(AsrkitError, match=r"line 2: .*save the file as UTF-8$"):
        read_text(file)
    with text_encoding(None), pytest.raises(AsrkitError, match=r"line 2: .*--encoding NAME"):
        read_text(file)
    with text_encoding("cp1252"):
        for encoding in "cp1252", "utf-8-sig", "utf-16":
            file.write_bytes("été".encode(encoding))
            assert read_text(file) == "été"
        for content, message in ("été".encode(), "is UTF-8, not cp1252"), (b"\n\x81", "line 2: .* not cp1252"):
            file.write_bytes(content)
            with pytest.raises(AsrkitError, match=message):
                read_text(file)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=6), st.integers(1, 10))
def test_the_line_limit_is_exact_wherever_chunks_end(file, lengths, chunk):
    file.write_bytes(content := b"\n".join(b"x" * length for length in lengths))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_CHUNK_BYTES", chunk)
        if too_long := [number for number, length in enumerate(lengths, start=1) if length > 10]:
            with pytest.raises(AsrkitError, match=f"line {too_long[0]}: it is over the limit"):
                read_bytes(file, most_line_bytes=10)
        else:
            assert read_bytes(file, most_line_bytes=10) == content


def test_a_whole_book_on_one_line_is_read(file):
    file.write_text("word " * 1_000_000)
    assert [len(line) for _, line in read_lines(file)] == [4_999_999]


def sparse(path, size):
    path.touch()
    os.truncate(path, size)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: sparse(path, 4 << 30), "line 1: it is over the limit of 16 MiB"),
        (lambda path: sparse(path, 9 << 30), "over the limit of 8 GiB"),
        (lambda path: path.symlink_to("/dev/zero"), "line 1: it is over the limit of 16 MiB"),
        (lambda path: path.write_bytes(gzip.compress(b"a b\n" * 2**20) * 1000), "over 100 times its size"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_endless_text_is_refused_under_a_memory_cap(tmp_path, make, message):
    make(path := tmp_path / "text")
    command = [sys.executable, "-c", CAPPED, "score", "--ref", path, "--hyp", path]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    path.unlink()
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_a_device_is_not_fingerprinted_for_ever(cli, trained):
    assert "/dev/zero is a device" in cli("lm", trained, "--text", "/dev/zero", status=1).err


@pytest.mark.parametrize("exhaust", [lambda: bytes(2**60), lambda: torch.empty(2**58)])
def test_a_lack_of_memory_gets_a_message(cli, trained, monkeypatch, exhaust):
    monkeypatch.setattr(train, "_run", lambda *_: exhaust())
    assert "error: out of memory" in cli("train", trained, "--name", "m", *TINY_MODEL, status=1).err


def test_uncut_recordings_are_refused_before_any_features(cli, tmp_path):
    (tmp_path / "talks").mkdir()
    soundfile.write(tmp_path / "talks/talk.wav", np.sin(np.arange(301 * 8000)) / 4, 8000)
    (tmp_path / "talks/talk.txt").write_text("a long talk")
    cli("prep", "folder", tmp_path / "talks", tmp_path / "exp", "--set", "train")
    assert "talk (longer than 300 s: cut it" in cli("train", tmp_path / "exp", status=1).err
    assert not (tmp_path / "exp/features").exists()


@st.composite
def arpa_models(draw):
    vocabulary = draw(st.lists(WORDS, min_size=1, max_size=6, unique=True))
    word, highest, orders = st.integers(0, len(vocabulary) - 1), draw(st.integers(1, 4)), []
    for order in range(1, highest + 1):
        unigrams = [(number,) for number in range(len(vocabulary))]
        rows = unigrams if order == 1 else draw(st.lists(st.tuples(*[word] * order), max_size=5, unique=True))
        ranges = st.floats(-99, 0), st.floats(-99, 99) if order < highest else st.just(0.0)
        values = (np.array([draw(numbers) for _ in rows], np.float32) for numbers in ranges)
        orders.append(Ngrams(np.array(rows, np.int32).reshape(-1, order), *values))
    return Arpa(vocabulary, orders)


@given(arpa_models(), st.sampled_from([".arpa", ".gz"]))
def test_an_arpa_model_survives_being_written(file, model, suffix):
    write_arpa(file.with_suffix(suffix), model)
    found = read_arpa(file.with_suffix(suffix))
    assert found.vocabulary == model.vocabulary
    for read, written in zip(found.orders, model.orders, strict=True):
        np.testing.assert_array_equal(read.words, written.words)
        np.testing.assert_allclose(read[1:], written[1:], rtol=1e-6, atol=1e-6)


@given(arpa_models(), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_arpa_file_is_refused_by_name_or_is_still_a_model(file, model, place, removed, inserted):
    write_arpa(file, model)
    cut = int(place * len(content := file.read_bytes()))
    file.write_bytes(content[:cut] + inserted + content[cut + removed :])
    try:
        found = read_arpa(file)
    except AsrkitError as error:
        assert str(error).startswith(str(file))
    else:
        for words, probabilities, backoffs in found.orders:
            assert np.isin(words, range(len(found.vocabulary))).all()
            assert (probabilities <= 0).all() and np.isfinite(backoffs).all()


def test_an_arpa_file_of_endless_orders_is_refused(file):
    headings = "".join(f"\\{order}-grams:\n" for order in range(2, 10_000))
    file.write_text(f"\\data\\\n\\1-grams:\n-1 a\n{headings}\\end\\\n")
    with pytest.raises(AsrkitError, match=f"line 103: the order is over the limit of {arpa.MOST_ORDER}"):
        read_arpa(file)


class MakesDirectory:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["model.safetensors", "config.yaml", "checkpoints/last.safetensors"])
def test_no_file_of_a_model_trained_here_runs_code(cli, trained, tmp_path, name):
    model, mark = trained / "models/default", tmp_path / "ran"
    tag = f"model: !!python/object/apply:os.mkdir [{mark}]".encode()
    (model / name).write_bytes(tag if name == "config.yaml" else pickle.dumps(MakesDirectory(mark)))
    command = ["decode", trained]
    if name.startswith("checkpoints"):
        (model / "stage.json").rename(model / "unfinished.json")
        command = ["train", trained, *TINY_MODEL]
    assert str(model) in cli(*command, status=1).err.splitlines()[-1]
    assert not mark.exists()


@pytest.mark.parametrize("content", [[torch.ones(1)], {"weight": "text"}, {1: torch.ones(1)}])
def test_a_pickle_must_hold_named_tensors(tmp_path, content):
    torch.save(content, tmp_path / "model.bin")
    with pytest.raises(AsrkitError, match="other than named tensors"):
        read_weights([tmp_path / "model.bin"])


SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
CONFIG = {"model_type": "wav2vec2", **SIZES}


def published_units(directory, name, content):
    directory.mkdir()
    files = {"config.json": CONFIG, "model.safetensors.index.json": {"weight_map": {"w": "part"}}, "part": ""}
    files["tokenizer.json"] = {"model": {"vocab": {"<pad>": 0, "a": 1}}}
    for file, value in (files | {name: content}).items():
        Path(directory, file).write_text(value if isinstance(value, str) else json.dumps(value))
    return read_units(find_published(str(directory)))


def test_a_models_index_cannot_name_a_file_outside_it(tmp_path):
    safetensors.torch.save_file({"w": torch.ones(1)}, tmp_path / "outside")
    index = "model.safetensors.index.json"
    assert published_units(tmp_path / "good", index, {"weight_map": {"w": "part"}}).tokens == ["<pad>", "a"]
    for number, name in enumerate(["../outside", str(tmp_path / "outside"), ".."]):
        with pytest.raises(AsrkitError, match="lacks weights"):
            published_units(tmp_path / str(number), index, {"weight_map": {"w": name}})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", '{"a":' * 100_000, "config.json is damaged"),
        ("config.json", CONFIG | {"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ("config.json", {"model_type": "parakeet_ctc", "encoder_config": 3}, "encoder_config"),
        ("processor_config.json", {"feature_extractor": "own.py"}, "processor_config.json is damaged"),
        ("model.safetensors.index.json", {"weight_map": {"w": 1}}, "index.json is damaged"),
        ("vocab.json", {"a": 10**12}, "vocab.json is damaged"),
        ("tokenizer.json", {"model": {"vocab": [1]}}, "tokenizer.json is damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_models_absurd_json_is_refused(tmp_path, name, content, message):
    with pytest.raises(AsrkitError, match=message):
        published_units(tmp_path / "model", name, content)
