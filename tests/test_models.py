import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchaudio.compliance import kaldi

from asrkit.config import PRESETS, load_config
from asrkit.errors import AsrkitError
from asrkit.models.acoustic import AcousticModel, load_model, save_model
from asrkit.text.units import Units, learn_units

UNITS = Units("characters", ["<blk>", "a", "b"])
WAVEFORM = ["features.kind=waveform", "model.front_end=waveform"]
WAVEFORM_BLOCKS = ["[[8,256,160],[8,5,3]]", "[[4,200,10],[4,200,10],[4,30,2],[8,20,2]]", "[[4,99,80]]"]


def small_model(*overrides):
    settings = ["units.kind=characters", "model.layers=2", "model.width=16", "model.channels=4", *overrides]
    return AcousticModel(load_config(None, settings), UNITS).eval()


@pytest.mark.parametrize("stride", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("front_end", ["conv", "stack", "deep_conv"])
@pytest.mark.parametrize("encoder", ["conv", "bilstm", "lstm", "mlp", "conformer"])
def test_an_utterances_output_does_not_depend_on_its_batch(encoder, front_end, stride):
    model = small_model(
        f"model.encoder={encoder}",
        f"model.front_end={front_end}",
        f"model.stride={stride}",
        "features.deltas=2",
        "features.energy=true",
        "model.context=2",
        "model.conv_layers=5",
    )
    assert_batch_changes_nothing(model)


@pytest.mark.parametrize("blocks", WAVEFORM_BLOCKS)
def test_nor_does_a_waveforms(blocks):
    assert_batch_changes_nothing(small_model(*WAVEFORM, f"model.waveform_blocks={blocks}"))


def assert_batch_changes_nothing(model):
    for tensor in model.parameters():  # as after training, when kernels reach their neighbours
        tensor.data += 0.05 * torch.randn_like(tensor)
    lengths = torch.tensor([40, 1, 17, 18, 19])
    features = torch.randn(5, 47, model.config.features.dimension)  # the padding is not even zero
    together, output_lengths = model(features, lengths)
    for row, length in enumerate(lengths):
        alone, _ = model(features[row : row + 1, :length], length[None])
        assert alone.shape[1] == output_lengths[row]
        torch.testing.assert_close(together[row, : output_lengths[row]], alone[0], atol=1e-4, rtol=1e-4)


def test_the_bilstm_equals_torchs_packed_one():
    layer = small_model("model.encoder=bilstm", "model.front_end=stack", "model.stride=1").encoder.layers[0]
    packed = torch.nn.LSTM(40, 16, batch_first=True, bidirectional=True)
    reverse = {f"{name}_reverse": weights for name, weights in layer.backwards.state_dict().items()}
    packed.load_state_dict(layer.forwards.state_dict() | reverse)
    features, lengths = torch.randn(2, 9, 40), torch.tensor([9, 4])
    output, _ = packed(torch.nn.utils.rnn.pack_padded_sequence(features, lengths, batch_first=True))
    expected = layer.norm(torch.nn.utils.rnn.pad_packed_sequence(output, batch_first=True)[0])
    torch.testing.assert_close(layer(features, lengths)[:, :4], expected[:, :4])


@pytest.mark.parametrize("stride", [1, 3, 4])
@pytest.mark.parametrize("front_end", ["conv", "stack"])
def test_frame_times_are_centred_on_the_audio_that_a_frame_sees(front_end, stride):
    model = small_model(f"model.front_end={front_end}", f"model.stride={stride}")
    features = torch.randn(1, 90, 40, requires_grad=True)
    model.front_end(features, torch.tensor([90]))[0, 10].sum().backward()
    seen = features.grad[0].abs().sum(1).nonzero().flatten().numpy()
    assert model.frame_offset + 10.5 * model.frame_shift == pytest.approx(np.mean(seen * 0.01 + 0.0125))


@pytest.mark.parametrize("blocks", WAVEFORM_BLOCKS)
def test_a_waveform_frames_time_is_centred_on_the_samples_that_can_reach_it(blocks, monkeypatch):
    monkeypatch.setattr(torch.nn.functional, "max_pool1d", torch.nn.functional.avg_pool1d)
    model = small_model(*WAVEFORM, f"model.waveform_blocks={blocks}")
    for name, tensor in model.named_parameters():
        tensor.data.fill_(100.0 if "bias" in name else 1e-3)  # no ReLU is off
    samples = torch.randn(1, 200, 160, requires_grad=True)
    model.front_end(samples, torch.tensor([200]))[0, 30].sum().backward()
    seen = samples.grad.flatten().nonzero().flatten() / 16000
    assert model.frame_centres(31)[30] == pytest.approx(float(seen[0] + seen[-1]) / 2, abs=1e-4)


def test_the_waveform_filters_start_out_as_kaldis_mel_bins():
    filters = small_model(*WAVEFORM).front_end.blocks[0]
    for hertz in 300, 1000, 2500, 6000:
        tone = 0.5 * torch.sin(2 * torch.pi * hertz * torch.arange(3200) / 16000)
        energies = filters(tone[None, None], torch.tensor([3200]))[0, :, 10]
        assert abs(energies.argmax() - kaldi.fbank(tone[None], num_mel_bins=40)[10].argmax()) <= 1


def test_a_one_directional_lstm_never_looks_ahead():
    model = small_model("model.encoder=lstm", "model.front_end=stack", "model.stride=1")
    features = torch.randn(1, 20, 40, requires_grad=True)
    model(features, torch.tensor([20]))[0][0, 7, 1].backward()
    assert features.grad[0].abs().sum(1).nonzero().flatten().tolist() == list(range(8))


def test_the_conformers_attention_knows_distance_and_not_position():
    attention = small_model("model.encoder=conformer").encoder.layers[0].attention
    hidden, mask = 3 * torch.randn(1, 12, 16), (torch.arange(12) < 6)[None, :, None]
    early = attention(hidden, mask)[:, :6]
    torch.testing.assert_close(attention(hidden.roll(6, 1), mask.roll(6, 1))[:, 6:], early)
    assert not torch.allclose(attention(hidden.flip(1), mask.flip(1)).flip(1)[:, :6], early, atol=1e-3)


def test_zhangs_network_has_its_published_shape():
    model = AcousticModel(load_config("zhang-full"), UNITS)
    kernels = [tuple(tensor.shape) for tensor in model.parameters() if tensor.dim() == 4]
    assert kernels == [(128, 3, 5, 3)] + [(128, 64, 5, 3)] * 3 + [(256, 64, 5, 3)] + [(256, 128, 5, 3)] * 5
    dense = [tuple(tensor.shape) for tensor in model.encoder.parameters() if tensor.dim() == 2]
    assert dense == [(1024, 128 * 14), (1024, 512), (1024, 512)]
    assert all(0.049 < tensor.abs().max() <= 0.05 for tensor in model.parameters() if tensor.dim() > 1)
    assert model(torch.randn(1, 9, 123), torch.tensor([9]))[0].shape == (1, 9, 3)


def test_the_posters_network_has_a_frame_every_25_ms():
    model = AcousticModel(load_config("waveform-full"), UNITS)
    assert (model.frame_shift, model.output_frames(100)) == (0.025, 40)
    assert all(
        model.output_frames(model.fewest_input_frames(n) - step) == n - step for n in range(2, 9) for step in (0, 1)
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("preset", sorted({path.stem for path in PRESETS.glob("*.yaml")} - {"pretrained"}))
def test_every_weight_of_every_preset_gets_a_gradient(preset, device):
    model = AcousticModel(load_config(preset), UNITS).to(device)
    logits, _ = model(torch.randn(2, 24, model.config.features.dimension, device=device), torch.tensor([24, 15]))
    logits.log_softmax(2)[..., 1].sum().backward()
    assert all(tensor.grad.isfinite().all() and tensor.grad.any() for tensor in model.parameters() if tensor.dim() > 1)


def test_a_saved_model_loads_whole_and_a_damaged_one_is_named(tmp_path):
    model = small_model("model.encoder=bilstm")
    model.normalisation.normal_()
    save_model(model, tmp_path)
    loaded = load_model(tmp_path, torch.device("cpu"))
    assert (loaded.config, loaded.units.tokens) == (model.config, UNITS.tokens)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(AsrkitError, match="damaged"):
        load_model(tmp_path, torch.device("cpu"))


@pytest.mark.parametrize("kind", ["phones", "characters", "bpe"])
@given(
    st.lists(st.lists(st.text("abAé|ʔ'ﬁ漢<>#", min_size=1, max_size=6), max_size=5), min_size=1, max_size=5).filter(any)
)
def test_units_spell_their_training_text_as_written(tmp_path_factory, kind, transcripts):
    directory = tmp_path_factory.mktemp("units")
    learn_units(kind, transcripts, size=30).save(directory)
    units = Units.load(directory, kind)
    for words in transcripts:
        assert units.words(units.ids[token] for token in units.spell(words)) == words


def test_stray_boundaries_make_no_empty_words():
    assert Units("characters", ["<blk>", "<space>", "a"]).words([1, 2, 1, 1, 2, 2, 1]) == ["a", "aa"]


def test_bpe_merges_frequent_words_and_needs_room_for_the_characters():
    assert learn_units("bpe", [["hello", "world"]] * 5, size=100).spell(["world"]) == ["▁world"]
    with pytest.raises(AsrkitError, match="need 9"):
        learn_units("bpe", [["hello", "world"]], size=8)
