import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asrkit.config import load_config
from asrkit.errors import AsrkitError
from asrkit.models.acoustic import AcousticModel, load_model, save_model
from asrkit.text.units import Units, learn_units

UNITS = Units("characters", ["<blk>", "a", "b"])


def small_model(*overrides):
    settings = ["units.kind=characters", "model.layers=2", "model.width=16", "model.channels=4", *overrides]
    return AcousticModel(load_config(None, settings), UNITS).eval()


@pytest.mark.parametrize("stride", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("front_end", ["conv", "stack"])
@pytest.mark.parametrize("encoder", ["conv", "bilstm"])
def test_an_utterances_output_does_not_depend_on_its_batch(encoder, front_end, stride):
    model = small_model(
        f"model.encoder={encoder}",
        f"model.front_end={front_end}",
        f"model.stride={stride}",
        "features.deltas=2",
        "features.energy=true",
    )
    lengths = torch.tensor([40, 1, 17, 18, 19])
    features = torch.randn(5, 47, 123)  # the padding is not even zero
    together, output_lengths = model(features, lengths)
    for row, length in enumerate(lengths):
        alone, _ = model(features[row : row + 1, :length], length[None])
        assert alone.shape[1] == output_lengths[row]
        torch.testing.assert_close(together[row, : output_lengths[row]], alone[0], atol=1e-5, rtol=1e-4)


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
