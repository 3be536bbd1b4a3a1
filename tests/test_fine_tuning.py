"""Training a new head on a published encoder, and starting from a model trained here."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from tiny_published import LETTERS, reference_outputs, write_published
from tones import RATE, TINY_MODEL, speak, write_recording

import asrkit
from asrkit.config import PretrainedConfig
from asrkit.corpora.demo import example_speech
from asrkit.formats.ctm import read_ctm
from asrkit.formats.tables import read_table
from asrkit.models.acoustic import load_model
from asrkit.models.pretrained.encoder import PretrainedEncoder
from asrkit.models.pretrained.files import find_published
from asrkit.recognition.encoding import encode_utterances
from asrkit.records import Utterance

CPU = torch.device("cpu")
QUICK = ["model.width=32", "model.dropout=0", "training.epochs=12", "training.batch_seconds=4", "augment.stretch=0"]
QUICK += [
    "training.learning_rate=1e-2",
    "training.precision=float32",
    "training.weight_decay=0",
    "pretrained.noise=0.1",
]


def fine_tune(cli, exp, encoder, *settings, status=0):
    return cli(
        "train", exp, "-c", "pretrained", f"pretrained.encoder={encoder}", *QUICK, *settings, "--json", status=status
    )


def exact_encoder(directory, **settings):
    encoder = PretrainedEncoder.of(find_published(str(directory)), "", PretrainedConfig(**settings), CPU)
    encoder.precision = "float32"
    return encoder


@pytest.mark.parametrize("variant", ["wav2vec2", "wavlm"])
def test_features_are_the_sum_of_transformers_layers(tmp_path, variant):
    (samples,) = example_speech(1)
    layers = reference_outputs(write_published(tmp_path, variant), samples)[1]
    expected = sum(torch.nn.functional.layer_norm(layers[number], [96]) for number in (0, 2))
    (found,) = exact_encoder(tmp_path, layers=(2, 0)).features([samples])
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("variant", ["xls-r", "parakeet"])
@pytest.mark.parametrize("samples", [0, 30 * RATE, 30 * RATE + 500, 61 * RATE + 77])
def test_a_long_utterance_keeps_every_frame(tmp_path, variant, samples):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, samples), RATE)
    encoder = exact_encoder(write_published(tmp_path, variant), layers=(1,))
    (item,) = encode_utterances([[Utterance("a", "a", tmp_path / "a.wav", [])]], encoder)
    assert item.features.shape == (encoder.shape.frames(samples), 96)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("variant", "language"), [("mms", ":fra"), ("parakeet", "")])
def test_a_frozen_encoder_learns_and_travels_with_the_model(cli, trained, tmp_path, variant, language, device):
    encoder = write_published(tmp_path / "encoder", variant)
    (encoder / "vocab.json").unlink(missing_ok=True)
    settings = "pretrained.layers=[0, 1]", "training.epochs=60", "--device", device
    assert fine_tune(cli, trained, f"{encoder}{language}", *settings)["dev_error_rate"] < 40
    assert fine_tune(cli, trained, f"{encoder}{language}", *settings)["skipped"]
    shutil.rmtree(encoder)
    decoded = read_table(trained / cli("decode", trained, "--json")["output"] / "text")
    assert cli("score", trained, "--json")["error_rate"] < 40
    assert len(list(trained.glob("features/pretrained-*"))) == 1
    moved = shutil.copytree(trained / "models/pretrained", tmp_path / "moved")
    transcripts = asrkit.Recognizer(moved).transcribe(read_table(trained / "data/test/wav.scp").values())
    assert [transcript.text for transcript in transcripts] == list(decoded.values())
    for words in read_ctm(trained / cli("align", trained, "--plain", "--json")["output"] / "words.ctm").values():
        assert words[0].start == pytest.approx(0.15, abs=0.16)
    assert cli("report", trained, "--json")["drawn"]


@pytest.mark.parametrize("variant", ["wavlm", "parakeet"])
@pytest.mark.parametrize(("unfreeze", "tuned"), [(1, {"3"}), ("all", {"1", "2", "3"})])
def test_unfrozen_layers_start_as_published_and_then_change(cli, trained, tmp_path, variant, unfreeze, tuned):
    encoder = write_published(tmp_path / "encoder", variant)
    settings = f"pretrained.unfreeze={unfreeze}", "training.epochs=1", "training.snapshots=true"
    directory = trained / fine_tune(cli, trained, encoder, *settings)["output"]
    start, model = load_model(directory, CPU, directory / "snapshots/0.safetensors"), load_model(directory, CPU)
    assert set(model.front_end.tuned) == tuned
    for before, after in zip(start.pretrained_parameters(), model.pretrained_parameters(), strict=True):
        assert 0 < (after - before).abs().max() < 0.01

    start.pretrained.precision, waveforms = (
        "float32",
        [samples[:20_000] for samples in example_speech(2)] + example_speech(1),
    )
    seen = []
    start.front_end.projection.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    start.score_waveforms(waveforms)
    for found, expected in zip(seen[0], exact_encoder(encoder).features(waveforms), strict=True):
        np.testing.assert_allclose(found[: len(expected)] * len(start.pretrained.kept) ** 0.5, expected, atol=2e-3)


def test_an_encoder_and_its_whole_model_do_not_share_converted_weights(tmp_path):
    files, waveforms = find_published(str(write_published(tmp_path))), example_speech(1)
    PretrainedEncoder.of(files, "", PretrainedConfig(layers=(3,)), CPU).features(waveforms)
    assert asrkit.Recognizer(tmp_path).model.score_waveforms(waveforms)[0].shape[1] == len(LETTERS)


@pytest.mark.parametrize("variant", ["mms", "parakeet", "wavlm"])
def test_stored_models_give_the_outputs_that_they_gave(variant):
    directory = Path(__file__).parent / "stored_models" / variant
    model = asrkit.Recognizer(directory, device="cpu", precision="float32").model
    (found,) = model.score_waveforms([speak("ab é").astype(np.float32)])
    np.testing.assert_allclose(found, np.load(directory / "outputs.npy"), atol=1e-3)


def test_mistaken_settings_are_named(cli, trained, tmp_path):
    encoder = write_published(tmp_path / "encoder")
    assert "only 3 layers" in fine_tune(cli, trained, encoder, "pretrained.layers=[4]", status=1).err
    assert "neither a directory" in fine_tune(cli, trained, tmp_path / "absent", status=1).err
    assert "-c pretrained" in cli("train", trained, f"pretrained.encoder={encoder}", status=1).err
    assert "-c pretrained" in cli("train", trained, "--from", encoder, status=1).err
    assert "model.width=32" in cli("train", trained, "--from", "default", "model.width=64", status=1).err
    assert (
        "another --name" in cli("train", trained, "--from", "default", "--name", "default", "--overwrite", status=1).err
    )
    assert (trained / "models/default/model.safetensors").exists()


def test_starting_from_a_model_keeps_what_it_knew_and_adds_new_units(cli, trained, tmp_path):
    for number in range(8):
        write_recording(tmp_path / f"new/{number}.wav", "ab ba")
        (tmp_path / f"new/{number}.txt").write_text("ab ba" if number else "ab b-a")
    cli("prep", "folder", tmp_path / "new", tmp_path / "other", "--set", "train")
    barely = "training.epochs=1", "training.learning_rate=1e-6"
    result = cli("train", tmp_path / "other", "--from", trained, *barely, "--json")
    assert result["model"].startswith("from-default")
    assert "-" in load_model(tmp_path / result["output"], CPU).units.ids
    assert cli("train", trained, "--from", "default", *barely, "--json")["dev_error_rate"] == 0
    assert cli("train", trained, *TINY_MODEL, *barely, "--name", "anew", "--json")["dev_error_rate"] > 50
    soundfile.write(tmp_path / "a.wav", speak("ba ab ba"), RATE)
    assert asrkit.Recognizer(tmp_path / "other").transcribe(tmp_path / "a.wav")[0].text == "ba ab ba"


def test_a_frozen_model_can_go_on_with_layers_unfrozen(cli, trained, tmp_path):
    encoder = write_published(tmp_path / "encoder")
    first = fine_tune(cli, trained, encoder)
    shutil.rmtree(encoder)
    barely = "training.epochs=1", "training.learning_rate=1e-7", "pretrained.learning_rate=1e-7"
    second = cli("train", trained, "--from", "pretrained", "pretrained.unfreeze=2", *barely, "--json")
    assert second["dev_error_rate"] == pytest.approx(first["dev_error_rate"], abs=10)
    frozen = safetensors.torch.load_file(trained / "models/pretrained/encoder.safetensors")["layers.2.up.weight"]
    tuned = safetensors.torch.load_file(trained / "models/from-pretrained/model.safetensors")
    torch.testing.assert_close(tuned["front_end.tuned.3.up.weight"], frozen, atol=1e-4, rtol=0)
    refusal = cli("train", trained, "--from", "from-pretrained", "pretrained.unfreeze=1", status=1)
    assert "pretrained.unfreeze=2" in refusal.err
