"""wav2vec 2.0 (Baevski et al., 2020) and the models of its shape: HuBERT, WavLM, XLS-R and MMS."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from asrkit.models.pretrained.architecture import Wav2Vec2Shape
from asrkit.models.pretrained.attention import Packing, SelfAttention
from asrkit.models.pretrained.checkpoint import Checkpoint, named
from asrkit.models.pretrained.dense import Dense, Weights, unset

_BLOCK_FRAMES = {"cpu": 64, "cuda": 2000}  # convolved at once: to stay in the cache, or to fill a GPU
_NORM_EPSILON = 1e-5


def _norm_if(wanted: bool, width: int, epsilon: float = _NORM_EPSILON) -> nn.Module:
    return nn.LayerNorm(width, epsilon) if wanted else nn.Identity()


class _PositionalConvolution(nn.Module):
    """A grouped convolution of over a hundred taps, done in the frequency domain with a tenth of the products."""

    def __init__(self, width: int, taps: int, groups: int) -> None:
        super().__init__()
        self.taps, self.groups = taps, groups
        self.weight, self.bias = unset(width, width // groups, taps), unset(width)

    @cached_property
    def _spectra(self) -> Tensor:
        """(frequencies * groups, inputs, outputs)"""
        spectra: Tensor = torch.fft.rfft(self.weight, 2 * self.taps).conj_physical().unflatten(0, (self.groups, -1))
        return spectra.permute(3, 0, 2, 1).contiguous().flatten(0, 1)

    def forward(self, rows: Tensor, lengths: Sequence[int]) -> Tensor:
        """Utterances are laid end to end with zeros between, and cut into blocks that overlap by half."""
        taps, gap = self.taps, self.taps // 2
        places = torch.arange(len(rows)) + gap * torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
        blocks, places = int(places[-1]) // taps + 1, places.to(rows.device)
        spaced = rows.new_zeros((blocks + 1) * taps, rows.shape[1]).index_copy_(0, places + gap, rows)
        spectra = torch.fft.rfft(spaced.unfold(0, 2 * taps, taps)).unflatten(1, (self.groups, -1))
        filtered = spectra.permute(3, 1, 0, 2).flatten(0, 1).contiguous() @ self._spectra
        by_channel = filtered.unflatten(0, (-1, self.groups)).permute(2, 1, 3, 0).flatten(1, 2)
        output: Tensor = torch.fft.irfft(by_channel)[..., :taps].mT.flatten(0, 1).index_select(0, places)
        return output + self.bias


class Stem(nn.Module):
    """From waveforms to the first layer's input."""

    def __init__(self, shape: Wav2Vec2Shape) -> None:
        super().__init__()
        self.shape, sizes, width = shape, shape.conv_dim, shape.hidden_size
        # The first convolution reads the samples, so it stays in float32.
        self.filters, self.filter_bias = unset(sizes[0], shape.conv_kernel[0]), unset(sizes[0])
        self.over_time = shape.feat_extract_norm == "group"
        self.norms = nn.ModuleList(_norm_if(i == 0 or not self.over_time, size) for i, size in enumerate(sizes))
        later = zip(sizes, sizes[1:], shape.conv_kernel[1:], shape.conv_stride[1:], strict=False)
        self.convolutions = nn.ModuleList(Dense(before, after, "gelu", *window) for before, after, *window in later)
        self.feature_norm = _norm_if(shape.feat_proj_layer_norm, sizes[-1], shape.layer_norm_eps)
        self.projection = Dense(sizes[-1], width)
        taps, groups = shape.num_conv_pos_embeddings, shape.num_conv_pos_embedding_groups
        self.positions = _PositionalConvolution(width, taps, groups)
        self.norm = _norm_if(not shape.do_stable_layer_norm, width, shape.layer_norm_eps)

    def _windows(self, samples: Tensor) -> Tensor:
        return samples.unfold(0, self.shape.conv_kernel[0], self.shape.conv_stride[0])

    def _first_layer(self, samples: Tensor) -> Tensor:
        """(taps + 1, filters), the bias last. Normalising each filter's output over time is folded in: its mean
        and variance follow from those of the samples, so no block has to wait for the others."""
        filters, bias, norm = self.filters.data, self.filter_bias.data, self.norms[0]
        if self.over_time:
            windows = self._windows(samples).double()
            variance = (filters.double() @ windows.T.cov(correction=0) * filters).sum(dim=1).float()
            filters = filters * (norm.get_parameter("weight") * (variance + _NORM_EPSILON).rsqrt())[:, None]
            bias = norm.get_parameter("bias") - filters @ windows.mean(dim=0).float()
        return torch.cat([filters.T, bias[None]])

    def _features(self, samples: Tensor) -> list[Tensor]:
        shape, block = self.shape, _BLOCK_FRAMES[samples.device.type]
        if shape.do_normalize:
            samples = functional.layer_norm(samples, samples.shape, eps=1e-7)
        first, blocks = self._first_layer(samples), []
        for frame in range(0, shape.frames(len(samples)), block):
            windows = self._windows(samples[frame * shape.hop : (frame + block - 1) * shape.hop + shape.reach])
            rows = functional.pad(windows, (0, 1), value=1.0) @ first
            rows = rows if self.over_time else self.norms[0](rows)
            for convolution, norm in zip(self.convolutions, list(self.norms)[1:], strict=True):
                rows = norm(convolution(rows))
            blocks.append(rows)
        return blocks

    def forward(self, waveforms: Sequence[Tensor], packing: Packing) -> Tensor:
        features = torch.cat([block for samples in waveforms for block in self._features(samples)])
        rows = self.projection(self.feature_norm(functional.gelu(features)))
        output: Tensor = self.norm(rows + functional.gelu(self.positions(rows, packing.lengths)))
        return output


class _GatedAttention(SelfAttention):
    """WavLM's (Chen et al., 2022): a bias for each distance, which each frame scales by a gate."""

    def __init__(self, shape: Wav2Vec2Shape, buckets: int) -> None:
        super().__init__(shape.hidden_size, shape.num_attention_heads)
        self.farthest = shape.max_bucket_distance
        self.distances, self.gate_scale = unset(buckets, self.heads), unset(self.heads)
        self.gate = nn.Linear(shape.hidden_size // self.heads, 8)

    def position_bias(self, rows: Tensor, queries: Tensor, packing: Packing) -> Tensor:
        frames, one_way = packing.longest, len(self.distances) // 2
        offsets, exact = torch.arange(1 - frames, frames, device=rows.device), one_way // 2
        far = (offsets.abs().clamp(min=1) / exact).log() / math.log(self.farthest / exact) * (one_way - exact)
        buckets = torch.where(offsets.abs() < exact, offsets.abs(), (exact + far).long().clamp(max=one_way - 1))
        by_offset = self.distances[buckets + one_way * (offsets > 0)].T.to(packing.dtype)
        gates = self.gate(rows.unflatten(1, (self.heads, -1))).unflatten(2, (2, 4)).sum(dim=3).sigmoid()
        scales = packing.pad(gates[..., 0] * (gates[..., 1] * self.gate_scale - 1) + 2)
        bias: Tensor = scales.mT[..., None] * by_offset.unfold(1, frames, 1).flip(1)
        return bias


class Layer(nn.Module):
    def __init__(self, shape: Wav2Vec2Shape) -> None:
        super().__init__()
        width, self.norm_first = shape.hidden_size, shape.do_stable_layer_norm
        buckets, heads = shape.num_buckets, shape.num_attention_heads
        self.attention = _GatedAttention(shape, buckets) if buckets else SelfAttention(width, heads)
        self.up, self.down = Dense(width, shape.intermediate_size), Dense(shape.intermediate_size, width, "gelu")
        self.attention_norm, self.norm = (nn.LayerNorm(width, shape.layer_norm_eps) for _ in range(2))
        self.adapter = None
        if self.norm_first and (inner := shape.adapter_attn_dim):
            self.adapter = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width)
            )

    def forward(self, rows: Tensor, packing: Packing) -> Tensor:
        if self.norm_first:
            rows = self.attention(self.attention_norm(rows), packing, rows)
            rows = self.down(self.up(self.norm(rows)), rows)
        else:
            rows = self.attention_norm(self.attention(rows, packing, rows))
            rows = self.norm(self.down(self.up(rows), rows))
        output: Tensor = rows + self.adapter(rows) if self.adapter else rows
        return output


def new_head(shape: Wav2Vec2Shape, outputs: int) -> nn.Module:
    norm = _norm_if(shape.do_stable_layer_norm, shape.hidden_size, shape.layer_norm_eps)
    return nn.Sequential(norm, nn.Linear(shape.hidden_size, outputs))


def _body(weights: Weights) -> Checkpoint:
    """A model with a head keeps the rest under its type's name."""
    return Checkpoint(weights, next((name.split("encoder.")[0] for name in weights if "encoder.layers" in name), ""))


def stem_weights(weights: Weights, shape: Wav2Vec2Shape) -> Weights:
    body = _body(weights)
    layers, positions = body.under("feature_extractor.conv_layers"), body.under("encoder.pos_conv_embed.conv")
    names = ["parametrizations.weight.original0", "parametrizations.weight.original1"]
    size, direction = (positions[name] for name in (["weight_g", "weight_v"] if "weight_g" in positions else names))
    first = layers.convolution("0.conv")
    parts: dict[str, Weights | Tensor] = {
        "filters": first["weight"],
        "filter_bias": first["bias"],
        "projection": body.layer("feature_projection.projection"),
        "positions.weight": direction * size / direction.norm(dim=(0, 1), keepdim=True),
        "positions.bias": positions["bias"],
    }
    for index in range(len(shape.conv_dim)):
        if index:
            parts[f"convolutions.{index - 1}"] = layers.convolution(f"{index}.conv")
        if index == 0 or shape.feat_extract_norm == "layer":
            parts[f"norms.{index}"] = layers.layer(f"{index}.layer_norm")
    if shape.feat_proj_layer_norm:
        parts["feature_norm"] = body.layer("feature_projection.layer_norm")
    if not shape.do_stable_layer_norm:
        parts["norm"] = body.layer("encoder.layer_norm")
    return named(parts)


def layer_weights(weights: Weights, shape: Wav2Vec2Shape, index: int) -> Weights:
    layers = _body(weights).under("encoder.layers")
    layer = layers.under(str(index))
    parts: dict[str, Weights | Tensor] = {
        "attention.project": layer.under("attention").projections(shape.hidden_size // shape.num_attention_heads),
        "attention.combine": layer.layer("attention.out_proj"),
        "attention_norm": layer.layer("layer_norm"),
        "up": layer.layer("feed_forward.intermediate_dense"),
        "down": layer.layer("feed_forward.output_dense"),
        "norm": layer.layer("final_layer_norm"),
    }
    if shape.num_buckets:
        parts["attention.distances"] = layers["0.attention.rel_attn_embed.weight"].clone()  # all share the first's
        parts["attention.gate_scale"] = layer["attention.gru_rel_pos_const"].flatten()
        parts["attention.gate"] = layer.layer("attention.gru_rel_pos_linear")
    if shape.do_stable_layer_norm and shape.adapter_attn_dim:
        places = {0: "norm", 1: "linear_1", 3: "linear_2"}
        parts |= {f"adapter.{place}": layer.layer(f"adapter_layer.{name}") for place, name in places.items()}
    return named(parts)


def head_weights(weights: Weights, shape: Wav2Vec2Shape) -> Weights:
    norm = named({"0": _body(weights).layer("encoder.layer_norm")}) if shape.do_stable_layer_norm else {}
    return norm | named({"1": Checkpoint(weights).layer("lm_head")})
