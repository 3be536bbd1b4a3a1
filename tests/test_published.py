"""Published models: their networks against transformers', their files, and the stages that take them."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jiwer
import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from tiny_published import FRENCH, VARIANTS, reference_outputs, write_published
from tones import write_recording

import asrkit
from asrkit import devices
from asrkit.corpora.demo import example_speech
from asrkit.corpora.timit import read_timit
from asrkit.formats.ctm import read_ctm
from asrkit.formats.tables import read_table
from asrkit.models.pretrained import dense, loading
from asrkit.models.pretrained.attention_kernel import attend

BASE = "facebook/wav2vec2-base-960h"
SPEECH = [samples[:length] for samples, length in zip(example_speech(3), (30_001, 2_000, 19_200), strict=True)]
needs_int8 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")


def scores(directory, waveforms=SPEECH, precision="float32", device="cpu"):
    return asrkit.Recognizer(directory, device=device, precision=precision).model.score_waveforms(waveforms)


def relative_error(found, expected):
    found, expected = np.concatenate(found), np.concatenate(expected)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean(axis=1, keepdims=True))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_batch_gives_what_transformers_gives_for_each_alone(tmp_path, variant):
    write_published(tmp_path, variant)
    *found, too_short = scores(tmp_path, [*SPEECH, SPEECH[0][:300]])
    for ours, samples in zip(found, SPEECH, strict=True):
        np.testing.assert_allclose(ours, reference_outputs(tmp_path, samples)[0], atol=2e-3)
    assert too_short.shape == (0, found[0].shape[1])


@pytest.mark.parametrize("variant", ["wav2vec2", "mms", "wavlm", "parakeet"])
@pytest.mark.parametrize(
    ("device", "precision"),
    [
        pytest.param("cpu", "int8", marks=needs_int8),
        ("cpu", "bfloat16"),
        ("cpu", "float16"),
        pytest.param("cuda", "auto", marks=pytest.mark.gpu),
        pytest.param("cuda", "float16", marks=pytest.mark.gpu),
    ],
)
def test_lower_precisions_stay_near_float32(tmp_path, variant, device, precision):
    write_published(tmp_path, variant)
    assert 0 < relative_error(scores(tmp_path, SPEECH, precision, device), scores(tmp_path)) < 0.06


@needs_int8
@pytest.mark.parametrize("has_vnni", [False, True])
@pytest.mark.parametrize(("activation", "window", "stride"), [("linear", 1, 1), ("gelu", 3, 2), ("silu", 2, 3)])
def test_an_8_bit_layer_copes_with_huge_channels(monkeypatch, has_vnni, activation, window, stride):
    monkeypatch.setattr(dense, "has_exact_int8", lambda: has_vnni)
    layer = dense.Dense(600, 48, activation, window, stride).requires_grad_(False)
    sizes = torch.ones(600).index_fill_(0, torch.tensor([3, 70]), 100)
    layer.weight.normal_().div_(sizes.repeat(window))
    layer.bias.normal_()
    quantised = dense.Int8Dense(layer)
    quantised.fit(layer, torch.randn(300, 600) * sizes)
    rows = torch.randn(41, 600) * sizes
    residual = torch.randn_like(layer(rows))
    expected = layer(rows, residual)
    assert (quantised(rows, residual) - expected).norm() < (0.03 if has_vnni else 0.06) * expected.norm()
    assert torch.equal(quantised(rows[: 10 * stride])[:9], quantised(rows)[:9])


@pytest.mark.parametrize(("frames", "size"), [(1, 8), (7, 24), (64, 64), (101, 80)])
def test_the_attention_kernel_agrees_with_torch(frames, size):
    projected, bias = torch.randn(frames, 3, 2, size), torch.randn(2, frames + 3, frames + 3) - 50
    for added in bias, torch.empty(0, 0, 0):
        out, mask = np.empty((frames, 2, size), np.float32), bias[:, :frames, :frames] if len(added) else None
        attend(projected.numpy(), added.numpy(), out)
        expected = torch.nn.functional.scaled_dot_product_attention(*projected.permute(1, 2, 0, 3), mask, scale=1.0)
        np.testing.assert_allclose(out, expected.transpose(0, 1), atol=1e-4)


@pytest.mark.parametrize(("capabilities", "expected"), [({"avx2": True}, "int8"), ({"avx": True}, "float32")])
def test_the_precision_follows_the_processor(monkeypatch, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert devices.choose_precision("auto", torch.device("cpu")) == expected


@needs_int8
def test_converted_weights_are_cached_until_the_model_changes(tmp_path, monkeypatch, cache_directory):
    first = scores(write_published(tmp_path), precision="int8")
    with monkeypatch.context() as patch:
        patch.delattr(loading, "read_weights")
        assert relative_error(scores(tmp_path, precision="int8"), first) == 0
    (cached,) = cache_directory.glob("networks/*/int8.safetensors")
    os.truncate(cached, 1000)
    assert relative_error(scores(tmp_path, precision="int8"), first) == 0
    weights = {
        name: tensor.clone() for name, tensor in safetensors.torch.load_file(tmp_path / "model.safetensors").items()
    }
    safetensors.torch.save_file(
        weights | {"lm_head.weight": -weights["lm_head.weight"]}, tmp_path / "model.safetensors"
    )
    assert relative_error(scores(tmp_path, precision="int8"), first) > 1


def test_a_language_brings_its_adapter_head_and_letters(tmp_path):
    write_published(tmp_path, "mms")
    model = asrkit.Recognizer(f"{tmp_path}:fra", precision="float32").model
    np.testing.assert_allclose(
        model.score_waveforms(SPEECH)[0], reference_outputs(tmp_path, SPEECH[0], "fra")[0], atol=2e-3
    )
    assert model.units.tokens[5:] == FRENCH[5:]
    with pytest.raises(asrkit.AsrkitError, match="an adapter for the language deu"):
        asrkit.Recognizer(f"{tmp_path}:deu")


def test_shards_and_old_pickles_of_tensors_load(tmp_path):
    expected = scores(write_published(tmp_path / "old"))
    assert len(list(write_published(tmp_path / "shards", max_shard_size="300KB").glob("*.safetensors"))) > 2
    assert relative_error(scores(tmp_path / "shards"), expected) < 1e-5
    weights = safetensors.torch.load_file(tmp_path / "old/model.safetensors")
    old_names = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}
    for new, old in old_names.items():
        weights = {name.replace(new, old): tensor for name, tensor in weights.items()}
    torch.save(weights, tmp_path / "old/pytorch_model.bin")
    (tmp_path / "old/model.safetensors").unlink()
    assert relative_error(scores(tmp_path / "old"), expected) < 1e-5


class MakesDirectory:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def edit_config(directory, **changes):
    (directory / "config.json").write_text(json.dumps(json.loads((directory / "config.json").read_text()) | changes))


def test_no_code_in_a_model_runs(tmp_path):
    directory, mark = write_published(tmp_path / "model"), tmp_path / "ran"
    (directory / "own.py").write_text(f"import os\nos.mkdir({str(mark)!r})\n")
    edit_config(directory, auto_map={"AutoConfig": "own.Config", "AutoModelForCTC": "own.Model"})
    scores(directory)
    (directory / "model.safetensors").unlink()
    torch.save({"weight": MakesDirectory(mark)}, directory / "pytorch_model.bin")
    with pytest.raises(asrkit.AsrkitError, match="could run code"):
        scores(directory)
    edit_config(directory, model_type="own")
    with pytest.raises(asrkit.AsrkitError, match="never runs a model's own code"):
        scores(directory)
    assert not mark.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: os.truncate(path / "model.safetensors", 5000), "model.safetensors is damaged"),
        (lambda path: (path / "model.safetensors").unlink(), "lacks weights"),
        (lambda path: (path / "vocab.json").unlink(), "has no vocabulary"),
        (lambda path: (path / "config.json").write_text("{"), "config.json is damaged"),
        (lambda path: edit_config(path, intermediate_size=64), "do not match"),
        (lambda path: edit_config(path, num_hidden_layers=4), "lacks the tensor"),
        (lambda path: edit_config(path, add_adapter=True), "cannot run.*add_adapter"),
    ],
)
def test_a_broken_model_is_refused_with_the_cause(tmp_path, damage, message):
    damage(write_published(tmp_path))
    with pytest.raises(asrkit.AsrkitError, match=message):
        asrkit.Recognizer(tmp_path)


def test_a_hub_model_is_fetched_once_without_its_code(tmp_path):
    directory, commit, requests = write_published(tmp_path / "model"), "c" * 40, []
    (directory / "own.py").write_text("")
    write_recording(tmp_path / "a.wav", "ab ba")

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            name, is_known = self.path.rpartition("/")[2], "/someone/tiny" in self.path
            listing = {"id": "someone/tiny", "siblings": [{"rfilename": path.name} for path in directory.iterdir()]}
            body = (directory / name).read_bytes() if "/resolve/" in self.path else json.dumps(listing).encode()
            self.send_response(200 if is_known else 404)
            headers = (
                {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()}
                if is_known
                else {"X-Error-Code": "RepoNotFound"}
            )
            for header in {**headers, "Content-Length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}

    def transcribe(model):
        command = [sys.executable, "-m", "asrkit", "transcribe", "a.wav", "--precision", "float32", "--model", model]
        return subprocess.run(
            command, env=environment | {"NO_PROXY": "*"}, cwd=tmp_path, capture_output=True, text=True
        )

    first, unknown = transcribe("someone/tiny"), transcribe("someone/else")
    assert first.returncode == 0, first.stderr
    assert (
        first.stdout == asrkit.Recognizer(directory, precision="float32").transcribe(tmp_path / "a.wav")[0].text + "\n"
    )
    assert not any(path.endswith(".py") for path in requests)
    assert (unknown.returncode, "the Hub has no such model" in unknown.stderr) == (1, True)
    server.shutdown()
    server.server_close()
    assert transcribe("someone/tiny").stdout == first.stdout
    assert transcribe("someone/else").stderr.startswith(
        "error: cannot get the model someone/else: it is not in the cache"
    )


@pytest.mark.parametrize("variant", ["wav2vec2", "parakeet"])
def test_every_stage_takes_a_published_model(cli, trained, tmp_path, variant):
    chosen = "--model", write_published(tmp_path / "tiny", variant)
    output = cli("decode", trained, *chosen, "--json")["output"]
    written = "".join(read_table(trained / output / "text").values())
    assert written.islower()  # as the corpus is
    assert cli("decode", trained, *chosen, "--json")["skipped"]
    assert cli("decode", trained, *chosen, "--precision", "float32", "--json")["run"] == "best-path-float32"
    cli("lm", trained, *chosen)
    assert cli("decode", trained, *chosen, "--lm", "words3", "--json")["tuning"]["set"] == "dev"
    assert cli("score", trained, *chosen, "--json")["reference_tokens"] > 0
    aligned = read_ctm(trained / cli("align", trained, *chosen, "--json")["output"] / "words.ctm")
    assert {key: " ".join(word.label for word in words) for key, words in aligned.items()} == read_table(
        trained / "data/test/text"
    )
    cli("decode", trained)
    assert len(cli("compare", trained, "--json")["systems"]) == 4
    assert cli("report", trained, *chosen, "--json")["drawn"] == []
    write_published(tmp_path / "tiny", "xls-r")
    assert "is stale" in cli("score", trained, *chosen, status=1).err


@pytest.fixture(scope="module")
def sample(real_data):
    if not (corpus := real_data("timit-sample")):
        pytest.skip("needs the TIMIT sample")
    return read_timit(corpus).sets["dev"]


@pytest.fixture
def base():
    try:
        return asrkit.Recognizer(BASE)
    except asrkit.AsrkitError as error:
        pytest.skip(str(error)) if "cannot get the model" in str(error) else pytest.fail(str(error))


def test_real_speech_is_recognised_singly_and_joined(sample, base, tmp_path):
    reference = " ".join(word for utterance in sample for word in utterance.words)
    singly = base.transcribe(utterance.audio for utterance in sample)
    waveforms = [soundfile.read(utterance.audio)[0] for utterance in sample]
    soundfile.write(tmp_path / "joined.flac", np.concatenate(waveforms), 16000)
    (joined,) = base.transcribe([tmp_path / "joined.flac"])
    error_rate = jiwer.wer(reference, " ".join(transcript.text for transcript in singly).lower())
    assert error_rate < 0.2
    assert jiwer.wer(reference, joined.text.lower()) < error_rate + 0.04
    last = sample[-1].word_times[-1]
    assert joined.words[-1].start == pytest.approx(sum(map(len, waveforms[:-1])) / 16000 + last.start, abs=0.12)


def test_the_newest_tokenizers_cuts_text_alike(tmp_path):
    if not (newest := Path(sys.prefix, "newest")).is_dir():
        pytest.skip("needs `make install`")
    model = write_published(tmp_path, "parakeet")
    script = f"import asrkit.experiment as e; print(*e.find_model({str(model)!r}).units.spell(['ab', 'Béa', 'z']))"
    environment = os.environ | {"PYTHONPATH": str(newest)}
    printed = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert printed.stdout.split() == ["▁ab", "▁b", "éa", "▁", "\N{REPLACEMENT CHARACTER}"], printed.stderr
