"""Parakeet: a Fast Conformer (Rekesh et al., 2023) on log-mel spectra."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.features.torchaudio_loading import load_torchaudio
from asrkit.models.padding import strided_length
from asrkit.models.pretrained.architecture import ParakeetShape
from asrkit.models.pretrained.attention import Packing, SelfAttention
from asrkit.models.pretrained.checkpoint import Checkpoint, named
from asrkit.models.pretrained.dense import Dense, Weights, unset

_BLOCK_FRAMES = {"cpu": 16, "cuda": 256}  # subsampled at once: to stay in the cache, or to fill a GPU
_ENERGY_FLOOR, _NORM_EPSILON = 2.0**-24, 1e-5


class _FirstHalving(nn.Module):
    """From (frames, bands, 1) to half as many of each, with many channels. Its input is already padded in time."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.filters = nn.Linear(3 * 3, channels)

    def forward(self, maps: Tensor) -> Tensor:
        output: Tensor = self.filters(functional.pad(maps[..., 0], (1, 1)).unfold(0, 3, 2).unfold(1, 3, 2).flatten(2))
        return output


class _Halving(nn.Module):
    """The same for many channels: each is convolved alone, and then they are mixed."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.each, self.mix = nn.Conv2d(channels, channels, 3, 2, (0, 1), groups=channels), Dense(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.each(maps[None].permute(0, 3, 1, 2))[0].permute(1, 2, 0)
        output: Tensor = self.mix(maps.flatten(0, 1)).view(maps.shape)
        return output


class Stem(nn.Module):
    """From waveforms to the first layer's input."""

    window: Tensor
    mel_filters: Tensor

    def __init__(self, shape: ParakeetShape) -> None:
        super().__init__()
        self.shape, channels, rate = shape, shape.subsampling_conv_channels, shape.sampling_rate
        melscale_fbanks = load_torchaudio().functional.melscale_fbanks
        filters = melscale_fbanks(shape.n_fft // 2 + 1, 0, rate / 2, shape.num_mel_bins, rate, "slaney", "slaney")
        self.register_buffer("mel_filters", filters, persistent=False)
        self.register_buffer("window", torch.hann_window(shape.win_length, periodic=False), persistent=False)
        self.steps = nn.ModuleList([_FirstHalving(channels)])
        while 2 ** len(self.steps) < shape.subsampling_factor:
            self.steps.append(_Halving(channels))
        self.projection = Dense(
            channels * strided_length(shape.num_mel_bins, shape.subsampling_factor), shape.hidden_size
        )

    def _log_mel(self, samples: Tensor) -> Tensor:
        shape = self.shape
        emphasised = torch.cat([samples[:1], samples[1:] - (shape.preemphasis or 0.0) * samples[:-1]])
        sizes = shape.n_fft, shape.hop_length, shape.win_length
        spectra = torch.stft(emphasised, *sizes, self.window, pad_mode="constant", return_complex=True).T
        spectra = spectra[: len(samples) // shape.hop_length]
        energies = ((spectra.real.square() + spectra.imag.square()) @ self.mel_filters + _ENERGY_FLOOR).log()
        energies = energies - energies.mean(dim=0)
        return energies / ((energies.square().sum(dim=0) / (len(energies) - 1)).sqrt() + _NORM_EPSILON)

    def _subsampled(self, features: Tensor) -> list[Tensor]:
        """Blocks of (frames, bands * channels). All have one shape, for which the convolutions are compiled once."""
        factor, block = self.shape.subsampling_factor, _BLOCK_FRAMES[features.device.type]
        frames, blocks = strided_length(len(features), factor), []
        padded = functional.pad(features, (0, 0, factor - 1, block * factor))
        for first in range(0, frames, block):
            maps = padded[first * factor : (first + block + 1) * factor - 1, :, None]
            start, length = (first - 1) * factor + 1, len(features)  # at each step's own rate
            for step in self.steps:
                maps, start, length = step(maps).relu_(), (start + 1) // 2, strided_length(length, 2)
                maps[: max(0, -start)] = maps[length - start :] = 0
            blocks.append(maps[: frames - first].flatten(1))
        return blocks

    def forward(self, waveforms: Sequence[Tensor], packing: Packing) -> Tensor:
        blocks = [block for samples in waveforms for block in self._subsampled(self._log_mel(samples))]
        output: Tensor = self.projection(torch.cat(blocks))
        return output


@lru_cache(maxsize=8)
def _sinusoids(frames: int, width: int, device: torch.device) -> Tensor:
    """(2 * frames - 1, width), for the distances from frames - 1 down to 1 - frames."""
    with torch.inference_mode(False):  # training may use them too
        angles = torch.arange(frames - 1, -frames, -1)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
        return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1).to(device)


class _RelativeAttention(SelfAttention):
    """Transformer-XL's (Dai et al., 2019). The queries' bias holds its u, and `query_shift` is v - u."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.distances, self.query_shift = Dense(width, width), unset(width)

    def position_bias(self, rows: Tensor, queries: Tensor, packing: Packing) -> Tensor:
        shifted = self.by_head(queries + self.query_shift, packing)
        utterances, heads, frames, size = shifted.shape
        keys = self.distances(_sinusoids(frames, rows.shape[1], rows.device)).to(packing.dtype).view(-1, heads, size)
        by_distance: Tensor = shifted.transpose(0, 1).reshape(heads, -1, size) @ keys.permute(1, 2, 0)
        # Frame i finds frame j at distance index frames - 1 - i + j.
        distances = 2 * frames - 1
        strides = frames * distances, utterances * frames * distances, distances - 1, 1
        return by_distance.as_strided((utterances, heads, frames, frames), strides, frames - 1)


class _FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(width), Dense(width, inner), Dense(inner, width, "silu")

    def forward(self, rows: Tensor) -> Tensor:
        output: Tensor = self.down(self.up(self.norm(rows)), rows)
        return output


class Layer(nn.Module):
    def __init__(self, shape: ParakeetShape) -> None:
        super().__init__()
        width = shape.hidden_size
        self.before, self.after = (_FeedForward(width, shape.intermediate_size) for _ in range(2))
        self.attention = _RelativeAttention(width, shape.num_attention_heads)
        self.gate, self.mix = Dense(width, 2 * width), Dense(width, width, "silu")
        self.taps, self.tap_bias = unset(width, 1, 1, shape.conv_kernel_size), unset(width)
        self.attention_norm, self.convolution_norm, self.norm = (nn.LayerNorm(width) for _ in range(3))

    def forward(self, rows: Tensor, packing: Packing) -> Tensor:
        rows = self.before(rows)
        rows = self.attention(self.attention_norm(rows), packing, rows)
        # As a channels-last image one pixel high, (utterances, frames, width) needs no transposing.
        image = packing.pad(functional.glu(self.gate(self.convolution_norm(rows))))[:, None].permute(0, 3, 1, 2)
        image = functional.conv2d(image, self.taps.to(image), self.tap_bias.to(image), 1, "same", groups=len(self.taps))
        rows = self.mix(packing.pack(image.permute(0, 2, 3, 1)), rows)
        output: Tensor = self.norm(self.after(rows))
        return output


def new_head(shape: ParakeetShape, outputs: int) -> nn.Module:
    return nn.Linear(shape.hidden_size, outputs)


def stem_weights(weights: Weights, shape: ParakeetShape) -> Weights:
    source = Checkpoint(weights, "encoder.subsampling.")
    projection = source.layer("linear", shape.hidden_size**0.5 if shape.scale_input else 1.0)
    projection["weight"] = projection["weight"].unflatten(1, (shape.subsampling_conv_channels, -1)).mT.flatten(1)
    first = source.layer("layers.0")
    first["weight"] = first["weight"].flatten(1)
    parts: dict[str, Weights | Tensor] = {"projection": projection, "steps.0.filters": first}
    for step in range(1, shape.subsampling_factor.bit_length() - 1):
        parts[f"steps.{step}.each"] = source.layer(f"layers.{3 * step - 1}")
        parts[f"steps.{step}.mix"] = source.convolution(f"layers.{3 * step}")
    return named(parts)


def layer_weights(weights: Weights, shape: ParakeetShape, index: int) -> Weights:
    layer, size = Checkpoint(weights, f"encoder.layers.{index}."), shape.hidden_size // shape.num_attention_heads
    attention, batch_norm = layer.under("self_attn"), layer.under("conv.norm")
    project, depthwise = attention.projections(size), layer.layer("conv.depthwise_conv")
    project["bias"][: shape.hidden_size] += attention["bias_u"].flatten() * size**-0.5
    scale = batch_norm["weight"] * (batch_norm["running_var"] + _NORM_EPSILON).rsqrt()
    parts: dict[str, Weights | Tensor] = {
        "attention.project": project,
        "attention.query_shift": (attention["bias_v"] - attention["bias_u"]).flatten() * size**-0.5,
        "attention.distances": attention.layer("relative_k_proj"),
        "attention.combine": attention.layer("o_proj"),
        "gate": layer.convolution("conv.pointwise_conv1"),
        "taps": (depthwise["weight"] * scale[:, None, None])[:, None],
        "tap_bias": (depthwise["bias"] - batch_norm["running_mean"]) * scale + batch_norm["bias"],
        "mix": layer.convolution("conv.pointwise_conv2"),
        "attention_norm": layer.layer("norm_self_att"),
        "convolution_norm": layer.layer("norm_conv"),
        "norm": layer.layer("norm_out"),
    }
    for number, name in enumerate(["before", "after"], start=1):
        parts[f"{name}.norm"] = layer.layer(f"norm_feed_forward{number}")
        parts[f"{name}.up"] = layer.layer(f"feed_forward{number}.linear1")
        parts[f"{name}.down"] = layer.layer(f"feed_forward{number}.linear2", scale=0.5)
    return named(parts)


def head_weights(weights: Weights, shape: ParakeetShape) -> Weights:
    return Checkpoint(weights).convolution("ctc_head")
