"""The shapes of the networks, under the names that config.json and preprocessor_config.json give them."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from asrkit.config import Size, SmallSize
from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_bytes

MOST_JSON_BYTES = 256 << 20
Sizes = Annotated[tuple[Size, ...], msgspec.Meta(min_length=1, max_length=100)]
_WAV2VEC2_FAMILY = ("wav2vec2", "hubert", "wavlm", "unispeech", "unispeech-sat")


class _Shape(msgspec.Struct, frozen=True, kw_only=True):
    hidden_size: Size
    intermediate_size: Size
    num_attention_heads: Size
    num_hidden_layers: SmallSize
    vocab_size: Size | None = None
    sampling_rate: Size = 16000

    def __post_init__(self) -> None:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size is not a multiple of num_attention_heads")


class Wav2Vec2Shape(_Shape, frozen=True, kw_only=True, tag="wav2vec2"):
    window_seconds: ClassVar[float] = 15.0

    conv_dim: Sizes = (512,) * 7
    conv_kernel: Sizes = (10, 3, 3, 3, 3, 2, 2)
    conv_stride: Sizes = (5, 2, 2, 2, 2, 2, 2)
    conv_bias: bool = False
    feat_extract_norm: Literal["group", "layer"] = "group"
    feat_proj_layer_norm: bool = True
    num_conv_pos_embeddings: Size = 128
    num_conv_pos_embedding_groups: Size = 16
    do_stable_layer_norm: bool = False
    layer_norm_eps: float = 1e-5
    adapter_attn_dim: Size | None = None  # MMS
    num_buckets: Size | None = None  # WavLM
    max_bucket_distance: Size = 800
    do_normalize: bool = True
    pad_token_id: int = 0
    # Variants that are refused rather than run wrongly.
    hidden_act: Literal["gelu", "gelu_python"] = "gelu"
    feat_extract_activation: Literal["gelu", "gelu_python"] = "gelu"
    add_adapter: Literal[False] = False
    conv_pos_batch_norm: Literal[False] = False

    @property
    def hop(self) -> int:
        """Samples from one frame to the next."""
        return math.prod(self.conv_stride)

    @property
    def reach(self) -> int:
        """Samples that the convolutions see for one frame."""
        return 1 + sum((size - 1) * math.prod(self.conv_stride[:i]) for i, size in enumerate(self.conv_kernel))

    @property
    def first_centre(self) -> float:
        """In samples."""
        return self.reach / 2

    def frames(self, samples: int) -> int:
        return max(0, (samples - self.reach) // self.hop + 1)


class ParakeetShape(_Shape, frozen=True, kw_only=True, tag="parakeet"):
    window_seconds: ClassVar[float] = 30.0

    conv_kernel_size: Size = 9
    subsampling_factor: Literal[2, 4, 8, 16] = 8
    subsampling_conv_channels: Size = 256
    num_mel_bins: Size = 80
    scale_input: bool = True
    hop_length: Size = 160
    win_length: Size = 400
    n_fft: Size = 512
    preemphasis: float | None = 0.97
    pad_token_id: int = 1024
    # Variants that are refused rather than run wrongly.
    hidden_act: Literal["silu"] = "silu"
    subsampler_hidden_act: Literal["relu"] = "relu"
    subsampling_conv_kernel_size: Literal[3] = 3
    subsampling_conv_stride: Literal[2] = 2

    @property
    def hop(self) -> int:
        return self.hop_length * self.subsampling_factor

    @property
    def first_centre(self) -> float:
        return 0.0

    def frames(self, samples: int) -> int:
        spectra = samples // self.hop_length
        return -(-spectra // self.subsampling_factor) if spectra > 1 else 0  # one spectrum has no variance


Shape = Wav2Vec2Shape | ParakeetShape


class _Nested(msgspec.Struct):
    """The parts of config.json and processor_config.json that hold settings of their own."""

    encoder_config: dict[str, Any] | None = None
    feature_extractor: dict[str, Any] | None = None


def read_json(path: Path, form: Any = dict) -> Any:
    """An object of this form, which is empty if there is no such file."""
    try:
        content = read_bytes(path, MOST_JSON_BYTES, MOST_JSON_BYTES) if path.is_file() else b"{}"
        return msgspec.json.decode(content.decode("utf-8-sig"), type=form)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AsrkitError(f"{path} is damaged: {error}") from error


def read_shape(directory: Path, name: str) -> Shape:
    """`name` is what messages call the model."""
    config = read_json(directory / "config.json")
    audio = read_json(directory / "processor_config.json", _Nested).feature_extractor
    audio = audio or read_json(directory / "preprocessor_config.json")
    kind = config.get("model_type")
    try:
        if kind in _WAV2VEC2_FAMILY:
            buckets = config.get("num_buckets", 320) if kind == "wavlm" else None
            return msgspec.convert(config | audio | {"num_buckets": buckets}, Wav2Vec2Shape)
        if kind == "parakeet_ctc":
            encoder = msgspec.convert(config, _Nested).encoder_config or {}
            return msgspec.convert(encoder | config | audio, ParakeetShape)
    except msgspec.ValidationError as error:
        raise AsrkitError(f"{name} is a kind of {kind} that asrkit cannot run: {error}") from error
    supported = f"it runs {', '.join(_WAV2VEC2_FAMILY)} (with XLS-R and MMS) and parakeet_ctc"
    raise AsrkitError(f"{name} has the model type {kind}; asrkit never runs a model's own code, and {supported}")
