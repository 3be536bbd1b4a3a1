import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from interruptions import interrupted
from tones import LEXICON, RATE, TINY_MODEL, speak, write_tone_corpus

from asrkit.config import load_config
from asrkit.formats.tables import read_table
from asrkit.training import checks, loop
from asrkit.training.adam import AdamW, Group
from asrkit.training.augmentation import augment
from asrkit.training.batching import PlannedBatch, plan_epoch
from asrkit.training.examples import Example

NO_AUGMENTATION = [
    "augment.stretch=0",
    "augment.jitter=0",
    "augment.warp=0",
    "augment.bend=0",
    "augment.colour=0",
    "augment.frequency_masks=0",
    "augment.time_masks_per_second=0",
]


def examples_of(frames, fewest=1):
    return [Example(str(index), np.array([1]), int(count), fewest) for index, count in enumerate(frames)]


def test_an_epoch_uses_each_example_once_with_little_padding():
    examples = examples_of(np.random.default_rng(0).integers(100, 900, 2000), fewest=100)
    batches = plan_epoch(examples, load_config(), 30, np.random.default_rng(1))
    assert sorted(item.id for batch in batches for item in batch.examples) == sorted(item.id for item in examples)
    padded = [len(batch.frames) * max(batch.frames) for batch in batches]
    assert max(padded) <= 3000
    assert sum(padded) < 1.02 * sum(sum(batch.frames) for batch in batches)
    assert min(min(batch.frames) for batch in batches) == 100  # never squeezed below what the labels need
    assert [batch.frames[0] for batch in batches] != sorted(batch.frames[0] for batch in batches)


def test_stretching_is_linear_interpolation():
    features, batch = torch.randn(2, 30, 40), PlannedBatch(examples_of([20, 30]), [25, 30])
    stretched = augment(features, batch, load_config(None, NO_AUGMENTATION), np.random.default_rng(0))
    expected = torch.nn.functional.interpolate(features[:1, :20].mT, 25, mode="linear", align_corners=True).mT
    torch.testing.assert_close(stretched[:1, :25], expected)
    torch.testing.assert_close(stretched[1, :30], features[1])


def test_warping_scales_the_mel_axis_of_each_delta_order_and_spares_the_energy():
    config = load_config(None, [*NO_AUGMENTATION, "augment.warp=0.1", "features.energy=true", "features.deltas=1"])
    features = torch.tensor([-7.0, *range(40)] * 2).repeat(20, 32, 1)
    warped = augment(features, PlannedBatch(examples_of([32] * 20), [32] * 20), config, np.random.default_rng(0))[:, 0]
    factors = warped[:, 2:3]
    assert 0.9 <= factors.min() < 0.97 < 1.03 < factors.max() <= 1.1
    torch.testing.assert_close(warped[:, 1:41], (factors * torch.arange(40)).clamp(max=39))
    torch.testing.assert_close(warped[:, 41:], warped[:, :41])
    assert (warped[:, 0] == -7).all()


def test_stretching_a_waveform_lowers_its_pitch():
    config = load_config("waveform", NO_AUGMENTATION)
    tone = torch.sin(2 * torch.pi * 1100 * torch.arange(16000) / 16000).view(1, 100, 160)
    slowed = augment(tone, PlannedBatch(examples_of([100]), [110]), config, np.random.default_rng(0))[0, :110].flatten()
    torch.testing.assert_close(
        slowed[2:-2], torch.sin(2 * torch.pi * 1000 * torch.arange(17600) / 16000)[2:-2], atol=0.04, rtol=0
    )


def test_masks_cover_whole_bands_and_frames_within_their_limits():
    config = load_config(
        None, ["augment.time_masks_per_second=1", "augment.time_mask_frames=10", "augment.frequency_mask_share=0.15"]
    )
    batch = PlannedBatch(examples_of([200] * 50), [200] * 50)
    masked = augment(torch.ones(50, 200, 40), batch, config, np.random.default_rng(0))[:, :200] == 0
    frames, bands = masked.all(2), masked.all(1)
    assert torch.equal(masked, frames[:, :, None] | bands[:, None, :])
    assert 10 < frames.sum(1).max() <= 20
    assert 6 < bands.sum(1).max() <= 12


def test_jitter_varies_the_tempo_but_keeps_the_order_and_both_ends():
    ramp, batch = torch.arange(300.0)[None, :, None].repeat(1, 1, 40), PlannedBatch(examples_of([300]), [300])
    settings = [*NO_AUGMENTATION, "augment.jitter=0.2"]
    times = augment(ramp, batch, load_config(None, settings), np.random.default_rng(0))[0, :300, 0]
    assert (times[0], times[-1]) == (0, pytest.approx(299))
    assert 0.1 < times.diff().log().std() < 0.25
    given_alignment = load_config("framewise", settings)
    torch.testing.assert_close(augment(ramp, batch, given_alignment, np.random.default_rng(0))[:, :300], ramp)


def test_colour_is_smooth_and_steady_and_shifts_no_deltas():
    config = load_config(None, [*NO_AUGMENTATION, "augment.colour=0.2", "features.deltas=1"])
    batch = PlannedBatch(examples_of([32] * 400), [32] * 400)
    shifted = augment(torch.zeros(400, 32, 80), batch, config, np.random.default_rng(0))
    assert torch.equal(shifted, shifted[:, :1].expand_as(shifted))
    assert not shifted[..., 40:].any()
    assert shifted[:, 0, 0].std() == pytest.approx(0.2 * 2**0.5, rel=0.1)  # a level, and a curve
    assert shifted[:, 0, :40].diff().std() < 0.04


def test_averaging_judges_the_mean_of_the_weights_and_survives_a_stop(cli, trained, monkeypatch):
    judged = []

    def evaluate(model, *_):
        judged.append(model.head[1].weight.detach().clone())
        return {"dev_error_rate": 0.0, "dev_loss": 1.0, "blank_rate": 0.5}

    monkeypatch.setattr(loop, "evaluate", evaluate)
    command = ["train", trained, "--device", "cpu", *TINY_MODEL, "training.epochs=4"]
    cli(*command, "--name", "plain")
    with interrupted(epoch=4):
        cli(*command, "training.averaging=0.5", "--name", "averaged", status=130)
    cli(*command, "training.averaging=0.5", "--name", "averaged")
    _, second, third, fourth = judged[:4]
    saved = safetensors.torch.load_file(trained / "models/averaged/model.safetensors")["head.1.weight"]
    torch.testing.assert_close(saved, (second / 3 + 2 * third / 3) / 2 + fourth / 2)


def test_the_best_epoch_is_kept(cli, trained, monkeypatch):
    rates, heads = iter([(100.0, 100.0), (105.0, 40.0), (110.0, 50.0)]), []

    def evaluate(model, *_):
        heads.append(model.head[1].weight.detach().cpu().clone())
        words, characters = next(rates)
        return {"dev_error_rate": words, "dev_cer": characters, "dev_loss": 1.0, "blank_rate": 0.5}

    monkeypatch.setattr(loop, "evaluate", evaluate)
    assert cli("train", trained, "--name", "m", *TINY_MODEL, "training.epochs=3", "--json")["best_epoch"] == 2
    saved = safetensors.torch.load_file(trained / "models/m/model.safetensors")["head.1.weight"]
    assert [torch.equal(saved, head) for head in heads] == [False, True, False]


def test_a_trained_model_is_overwritten_only_on_request(cli, trained):
    weights = trained / "models/default/model.safetensors"
    before = weights.read_bytes()
    assert cli("train", trained, *TINY_MODEL, "--json")["skipped"]
    assert "training.epochs was 12" in cli("train", trained, *TINY_MODEL, "training.epochs=1", status=1).err
    cli("train", trained, *TINY_MODEL, "units.kind=bpe", "units.size=2", "--overwrite", status=1)
    assert weights.read_bytes() == before
    cli("train", trained, *TINY_MODEL, "training.epochs=1", "--overwrite")
    assert weights.read_bytes() != before


def test_without_dev_speakers_are_set_aside_and_short_utterances_are_named(cli, tmp_path):
    corpus, exp = write_tone_corpus(tmp_path / "tones", speakers=5, recordings=3), tmp_path / "exp"
    for speaker in range(5):
        soundfile.write(corpus / f"s{speaker}/0.wav", speak("a")[: 400 * (speaker % 2)], RATE)
        (corpus / f"s{speaker}/0.txt").write_text("ab ba")
    cli("prep", "folder", corpus, exp, "--set", "train")
    output = cli("train", exp, *TINY_MODEL, "training.epochs=1")
    dev = (exp / "models/default/dev_utterances").read_text().split()
    assert dev == [f"{dev[0][:2]}-{recording}" for recording in range(3)]
    too_short = {f"s{speaker}-0" for speaker in range(5)} - set(dev)
    assert set(read_table(exp / "models/default/left_out")) == too_short
    assert all(f"{key} (too short" in output.err for key in too_short)
    assert ", 8 utterances" in output.err
    assert cli("decode", exp, "--set", "train", "--beam", "2", "--json")["utterances"] == 15
    assert cli("align", exp, "--set", "train", "--complete", "--json")["left_out"] == 5


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "settings",
    [
        ["units.kind=phones", "features.kind=mfcc", "features.deltas=2", "model.front_end=stack"],
        ["units.kind=bpe", "units.size=8", "features.normalise=speaker", "training.precision=auto"],
        ["model.encoder=bilstm", "training.precision=auto"],
        ["model.encoder=conv_bilstm", "model.layers=2", "model.stride=2", "model.pool=2", "features.storage=float16"],
        ["model.encoder=lstm", "training.batch_utterances=4"],
        ["model.encoder=conformer", "training.precision=auto"],
        ["model.encoder=mlp", "model.front_end=stack", "model.context=3", "model.activation=prelu"],
        *(
            ["model.front_end=deep_conv", "model.conv_layers=2", "model.encoder=mlp", f"model.activation={kind}"]
            for kind in ("maxout", "prelu", "relu")
        ),
        ["-c", "waveform", "model.waveform_blocks=[[12,100,160],[16,3,3]]", "training.precision=auto"],
    ],
)
def test_each_kind_of_model_learns_decodes_and_aligns(cli, tmp_path, device, settings):
    exp = tmp_path / "exp"
    (tmp_path / "lexicon").write_text(LEXICON, encoding="utf-8")
    cli("prep", "folder", write_tone_corpus(tmp_path / "tones"), exp, "--lexicon", tmp_path / "lexicon")
    result = cli(
        "train", exp, *TINY_MODEL, "training.epochs=20", *settings, "--name", "m", "--device", device, "--json"
    )
    assert result["cudnn_share"] == (device == "cuda")
    cli("decode", exp, "--device", device)
    assert cli("score", exp, "--json")["error_rate"] < 15
    cli("align", exp, "--device", device)
    aligned = [line.split()[4] for line in (exp / "align/m/test/words.ctm").read_text("utf-8").splitlines()]
    assert aligned == " ".join(read_table(exp / "data/test/text").values()).split()


def test_a_wrong_loss_kernel_stops_training_at_the_first_batch(cli, trained, monkeypatch):
    right = checks.utterance_losses
    monkeypatch.setattr(checks, "utterance_losses", lambda logits, *rest, **more: right(logits * 2, *rest, **more))
    assert "loss is wrong on this machine" in cli("train", trained, "--name", "m", *TINY_MODEL, status=1).err


def test_an_overlong_utterance_is_refused_by_name(cli, trained, monkeypatch):
    monkeypatch.setattr("asrkit.training.examples.LONGEST_SECONDS", 0.1)
    assert "-0 (longer than 0.1 s" in cli("train", trained, "--name", "m", *TINY_MODEL, status=1).err


def test_adam_takes_the_steps_of_torchs_optimiser():
    ours, theirs = ([torch.linspace(-1, end, 6, requires_grad=True) for end in range(3)] for _ in range(2))
    adam = AdamW([Group([ours[0]], weight_decay=0.3), Group([]), Group([ours[1], ours[2]], rate_share=0.1)])
    groups = [{"params": [theirs[0]], "weight_decay": 0.3}, {"params": [theirs[1], theirs[2]], "lr": 0.005}]
    reference = torch.optim.AdamW(groups, lr=0.05, betas=(0.9, 0.98), weight_decay=0)
    for _ in range(5):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn(6)
        adam.step(0.05)
        reference.step()
    torch.testing.assert_close(ours, theirs)
