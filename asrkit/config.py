"""Settings: the defaults here, then a YAML file or preset, then KEY=VALUE overrides."""

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta

from asrkit.errors import AsrkitError, raise_problems
from asrkit.features.framing import Framing
from asrkit.formats.lines import read_text
from asrkit.records import TOY_SYMBOLS, TopologyKind

_PACKAGE = Path(__file__).parent
PRESETS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # wheel, checkout

Count = Annotated[int, Meta(ge=0)]
Size = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, lt=1)]
UnitKind = Literal["phones", "characters", "bpe"]
Storage = Literal["float32", "float16"]
Activation = Literal["relu", "prelu", "maxout"]
WaveformBlock = tuple[Size, Size, Size]  # filters, width, pool


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FeatureConfig(Section, frozen=True):
    kind: Literal["fbank", "mfcc", "waveform", "pretrained", "symbols"] = "fbank"
    bins: Annotated[int, Meta(ge=4, le=512)] | None = None
    cepstra: Size = 13
    energy: bool | None = None
    deltas: Annotated[int, Meta(ge=0, le=2)] = 0
    sample_rate: Annotated[int, Meta(ge=4000, le=192000)] = 16000
    normalise: Literal["global", "speaker", "none"] = "global"
    storage: Storage = "float32"

    def __post_init__(self) -> None:
        if self.kind == "mfcc" and self.cepstra > self.mel_bins:
            raise ValueError(f"{self.cepstra} cepstra need at least as many bins, not {self.mel_bins}")
        if not self.is_spectral and (self.bins or self.energy or self.deltas):
            raise ValueError(f"bins, energy and deltas are for fbank and mfcc, not for {self.kind}")

    @property
    def is_spectral(self) -> bool:
        return self.kind in ("fbank", "mfcc")

    @property
    def mel_bins(self) -> int:
        return self.bins or (23 if self.kind == "mfcc" else 40)

    @property
    def has_energy(self) -> bool:
        return self.kind == "mfcc" if self.energy is None else self.energy

    @property
    def static_dimension(self) -> int:
        """A waveform is stored as frames too, each of 10 ms of samples."""
        sizes = {"mfcc": self.cepstra, "waveform": Framing.at(self.sample_rate).shift, "symbols": TOY_SYMBOLS}
        return sizes.get(self.kind, self.mel_bins + self.has_energy)

    @property
    def dimension(self) -> int:
        return self.static_dimension * (self.deltas + 1)


class PretrainedConfig(Section, frozen=True):
    encoder: str | None = None
    layers: Annotated[tuple[Count, ...], Meta(min_length=1)] | None = None
    unfreeze: Count | Literal["all"] = 0
    learning_rate: Positive = 1e-4
    noise: Annotated[float, Meta(ge=0, le=10)] | None = None


class UnitConfig(Section, frozen=True):
    kind: Literal["auto", UnitKind] = "auto"
    without_phones: Literal["characters", "bpe"] = "characters"
    size: Size = 256


class ModelConfig(Section, frozen=True):
    front_end: Literal["conv", "stack", "deep_conv", "waveform", "pretrained"] = "conv"
    stride: Literal[1, 2, 3, 4, 6] = 3
    channels: Size = 32
    context: Count = 0
    conv_layers: Size = 10
    conv_dropout: Share | None = None
    waveform_blocks: Annotated[tuple[WaveformBlock, ...], Meta(min_length=1)] = ((40, 256, 160), (128, 5, 3))
    encoder: Literal["conv", "conv_bilstm", "bilstm", "lstm", "mlp", "conformer"] = "conv"
    layers: Size = 5
    width: Size = 160
    kernel: Size = 7
    pool: Literal[1, 2] = 1
    heads: Size = 4
    activation: Activation = "relu"
    dropout: Share = 0.1
    initial_range: Positive | None = None

    def __post_init__(self) -> None:
        if self.kernel % 2 == 0:
            raise ValueError(f"kernel must be odd, to centre on a frame, not {self.kernel}")
        if self.encoder == "conformer" and self.width % (2 * self.heads):
            raise ValueError(f"with {self.heads} heads, width must be a multiple of {2 * self.heads}, not {self.width}")
        if self.activation == "maxout" and (self.channels % 2 or self.width % 2):
            raise ValueError("maxout takes the larger of each pair, so channels and width must be even")


class TopologyConfig(Section, frozen=True):
    kind: TopologyKind = "standard"
    sub_units: Annotated[int, Meta(ge=2, le=16)] = 2
    silence: bool | None = None
    label_penalty: Annotated[float, Meta(ge=0, le=100)] | None = None


class CriterionConfig(Section, frozen=True):
    kind: Literal["ctc", "viterbi", "framewise"] = "ctc"
    prior_scale: Annotated[float, Meta(ge=0, le=1)] | None = None
    annealing: Share | None = None
    alignment: str | None = None
    realign: Literal["batch", "round"] = "round"
    rounds: Size = 30
    phone_weight: Annotated[float, Meta(ge=0, le=100)] = 1.0

    def __post_init__(self) -> None:
        if self.kind == "ctc" and self.alignment:
            raise ValueError(
                "ctc sums over all alignments; to use a given one, set criterion.kind=viterbi or framewise"
            )

    @property
    def start(self) -> str:
        """`uniform`, `reference` or a CTM file."""
        return self.alignment or ("reference" if self.kind == "framewise" else "uniform")


class AugmentConfig(Section, frozen=True):
    stretch: Share = 0.15
    jitter: Share = 0.2
    warp: Share = 0.1
    bend: Share = 0.0125
    colour: Share = 0.15
    frequency_masks: Count = 2
    frequency_mask_share: Share = 0.15
    time_masks_per_second: Annotated[float, Meta(ge=0, le=100)] = 1.0
    time_mask_frames: Count = 10


class TrainingConfig(Section, frozen=True):
    sets: Annotated[tuple[str, ...], Meta(min_length=1)] = ("train",)
    epochs: Size | None = None
    batch_seconds: Positive | None = None
    batch_utterances: Size | None = None
    batch_parts: Size | None = None
    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: Positive = 3e-3
    warmup: Share = 0.1
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: Share = 0.1
    weight_noise: Share = 0.0
    sgd_share: Share = 0.0
    sgd_learning_rate: Positive = 1e-5
    sgd_weight_decay: Share = 1e-5
    averaging: Share = 0.0
    clip_norm: Positive = 5.0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    dev_share: Annotated[float, Meta(gt=0, lt=1)] = 0.08
    start_from: str | None = None
    snapshots: bool = True
    seed: Count = 1


class Config(Section, frozen=True):
    features: FeatureConfig = FeatureConfig()
    pretrained: PretrainedConfig = PretrainedConfig()
    units: UnitConfig = UnitConfig()
    model: ModelConfig = ModelConfig()
    topology: TopologyConfig = TopologyConfig()
    criterion: CriterionConfig = CriterionConfig()
    augment: AugmentConfig = AugmentConfig()
    training: TrainingConfig = TrainingConfig()


# How a model was trained if its files lack these settings. Any other that they lack has its default.
_UNSTATED = Config(
    criterion=CriterionConfig(phone_weight=0),
    augment=AugmentConfig(jitter=0, bend=0, colour=0),
    training=TrainingConfig(optimiser="adamw"),
)


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps only the last of two equal keys, which would drop a section in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise AsrkitError(f"{origin}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise AsrkitError(f"{origin}: not valid YAML: {error}") from error


def dotted(sections: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    """{"model": {"width": 8}} gives ("model.width", 8)."""
    for name, section in sections.items():
        if isinstance(section, dict):
            yield from ((f"{name}.{key}", value) for key, value in section.items())
        elif section is not None or name not in Config.__struct_fields__:
            yield str(name), section


def _unknown_key(key: str, known: Sequence[str], origin: str) -> str:
    same_ending = [name for name in known if name.split(".")[1] == key.split(".")[-1]]
    nearest = same_ending or difflib.get_close_matches(key, known, n=1, cutoff=0)
    return f"{origin}: there is no setting {key!r}; did you mean {' or '.join(nearest)}?"


def _config_file(name: str) -> Path:
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if name not in presets:
        raise AsrkitError(f"{name} is neither a file nor a preset; the presets are {', '.join(presets)}")
    return presets[name]


def load_config(source: str | None = None, overrides: Sequence[str] = (), defaults: Config | None = None) -> Config:
    """`source` is a YAML file or a preset's name."""
    given: list[tuple[str, Any, str]] = []  # key, value, origin
    if source is not None:
        sections = _parse_yaml(read_text(_config_file(source)), source) or {}
        if not isinstance(sections, dict):
            raise AsrkitError(f"{source}: expected sections such as 'training:', each with its settings")
        given += [(key, value, source) for key, value in dotted(sections)]
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not text.strip():
            raise AsrkitError(f"{override!r} is not KEY=VALUE, as in training.epochs=20")
        given.append((key.strip(), _parse_yaml(text, override), override))

    settings = msgspec.to_builtins(defaults or Config())
    known = [key for key, _ in dotted(settings)]
    raise_problems(_unknown_key(key, known, origin) for key, _, origin in given if key not in known)
    for key, value, _ in given:
        section, name = key.split(".")
        is_list = key == "training.sets" and not isinstance(value, list)  # as in train,extra
        settings[section][name] = re.split(r"[,\s]+", str(value).strip()) if is_list else value
    try:
        return msgspec.convert(settings, Config, strict=False)  # lax, since YAML reads 1e-3 as text
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        raise AsrkitError(f"setting {place.rstrip('`')}: {cause}{_choices(place.rstrip('`'))}") from error


def _choices(key: str) -> str:
    kind: Any = msgspec.inspect.type_info(Config)
    for name in key.partition("[")[0].split("."):
        kind = next(field.type for field in kind.fields if field.name == name)
    return f"; choose from {', '.join(map(str, kind.values))}" if hasattr(kind, "values") else ""


def config_of(settings: dict[str, Any]) -> Config:
    """From a stage's record."""
    unstated = msgspec.to_builtins(_UNSTATED)
    try:
        return msgspec.convert(
            unstated | {name: unstated.get(name, {}) | part for name, part in settings.items()}, Config
        )
    except msgspec.ValidationError as error:
        raise AsrkitError(f"a model's settings are not this asrkit's ({error}); upgrade asrkit") from error


def stored_config(model_directory: Path) -> Config:
    return load_config(str(model_directory / "config.yaml"), defaults=_UNSTATED)


def flat_settings(config: Config) -> dict[str, Any]:
    return dict(dotted(msgspec.to_builtins(config)))


def config_as_yaml(config: Config) -> str:
    return yaml.safe_dump(msgspec.to_builtins(config), sort_keys=False)
