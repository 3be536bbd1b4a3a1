"""Settings: the defaults here, then a YAML file or preset, then KEY=VALUE overrides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import asdict
lazy import yaml

from asrkit.errors import AsrkitError, gathering, raise_problems
from asrkit.features.framing import Framing
from asrkit.records import TOY_SYMBOLS, TopologyKind
lazy from asrkit.formats.yaml_settings import Given, is_null, read_override, read_settings, value_of

_PACKAGE = Path(__file__).parent
PRESETS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # wheel, checkout

# The upper bounds are far beyond real use. They catch a slip before it takes all the memory.
MOST_SIZE = 1_000_000
MOST_LAYERS_BY_SQUARED_WIDTH = 250_000_000  # about two billion parameters
Count = Annotated[int, Meta(ge=0, le=MOST_SIZE)]
Size = Annotated[int, Meta(ge=1, le=MOST_SIZE)]
SmallCount = Annotated[int, Meta(ge=0, le=1024)]
SmallSize = Annotated[int, Meta(ge=1, le=1024)]
Words = Annotated[tuple[str, ...], Meta(min_length=1)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, lt=1)]
UnitKind = Literal["phones", "characters", "bpe"]
Storage = Literal["float32", "float16"]
Activation = Literal["relu", "prelu", "maxout"]
WaveformBlock = tuple[SmallSize, Annotated[int, Meta(ge=1, le=16384)], SmallSize]  # filters, width, pool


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
    channels: SmallSize = 32
    context: SmallCount = 0
    conv_layers: SmallSize = 10
    conv_dropout: Share | None = None
    waveform_blocks: Annotated[tuple[WaveformBlock, ...], Meta(min_length=1)] = ((40, 256, 160), (128, 5, 3))
    encoder: Literal["conv", "conv_bilstm", "bilstm", "lstm", "mlp", "conformer"] = "conv"
    layers: SmallSize = 5
    width: Size = 160
    kernel: SmallSize = 7
    pool: Literal[1, 2] = 1
    heads: Size = 4
    activation: Activation = "relu"
    dropout: Share = 0.1
    initial_range: Positive | None = None

    def __post_init__(self) -> None:
        if self.layers * self.width**2 > MOST_LAYERS_BY_SQUARED_WIDTH:
            raise ValueError(f"{self.layers} layers of width {self.width} would be billions of parameters; lower them")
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
    frequency_masks: SmallCount = 2
    frequency_mask_share: Share = 0.15
    time_masks_per_second: Annotated[float, Meta(ge=0, le=100)] = 1.0
    time_mask_frames: Count = 10


class TrainingConfig(Section, frozen=True):
    sets: Words = ("train",)
    epochs: Size | None = None
    batch_seconds: Positive | None = None
    batch_utterances: Size | None = None
    batch_parts: SmallSize | None = None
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
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 1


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
    criterion=CriterionConfig(phone_weight=0.0),
    augment=AugmentConfig(jitter=0.0, bend=0.0, colour=0.0),
    training=TrainingConfig(optimiser="adamw"),
)


_TYPES = {
    f"{section.name}.{field.name}": field.type
    for section in msgspec.structs.fields(Config)
    for field in msgspec.structs.fields(section.type)
}
_TEXT_KEYS = [key for key, kind in _TYPES.items() if kind == str | None]
_WORD_LIST_KEYS = [key for key, kind in _TYPES.items() if kind == Words]


def dotted(sections: dict[str, dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """{"model": {"width": 8}} gives ("model.width", 8)."""
    return ((f"{name}.{key}", value) for name, section in sections.items() for key, value in section.items())


def _nearest(key: str) -> str:
    """The last part counts most, since a right name is often in the wrong section."""
    section, _, name = key.lower()[:100].rpartition(".")

    def likeness(known: str) -> float:
        known_section, known_name = known.split(".")
        return 5 * SequenceMatcher(a=name, b=known_name).ratio() + SequenceMatcher(a=section, b=known_section).ratio()

    return " or ".join([known for known in _TYPES if known.endswith(f".{name}")] or [max(_TYPES, key=likeness)])


def _unknown(item: Given) -> str:
    sections = Config.__struct_fields__
    if item.key in sections:
        settings = ", ".join(key for key in _TYPES if key.startswith(f"{item.key}."))
        return f"{item.origin}: {item.key} is a section, whose settings are {settings}"
    if isinstance(item.node, yaml.MappingNode) and "." not in item.key:
        nearest = get_close_matches(item.key.lower()[:100], sections, n=1, cutoff=0)[0]
        return f"{item.origin}: there is no section {item.key!r}; did you mean {nearest}?"
    return f"{item.origin}: there is no setting {item.key!r}; did you mean {_nearest(item.key)}?"


def _checked_value(item: Given) -> Any:
    is_text, is_list = item.key in _TEXT_KEYS, item.key in _WORD_LIST_KEYS
    value = value_of(item.node, as_words=is_list or (is_text and not is_null(item.node)))
    if is_list and isinstance(value, str):  # as in train,extra
        value = value.replace(",", " ").split()
    try:
        return msgspec.convert(value, _TYPES[item.key], strict=is_text)  # lax, so that 1e3 can be an integer
    except (msgspec.ValidationError, UnicodeError) as error:
        choices = getattr(msgspec.inspect.type_info(_TYPES[item.key]), "values", ())
        remedy = f"; choose from {', '.join(map(str, choices))}" * bool(choices)
        raise AsrkitError(
            f"{item.origin}: setting {item.key}: {str(error).partition(' - at `$')[0]}{remedy}"
        ) from error


def _config_file(name: str) -> Path:
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if name not in presets:
        raise AsrkitError(f"{name} is neither a file nor a preset; the presets are {', '.join(presets)}")
    return presets[name]


def _given(source: str | None, overrides: Sequence[str], problems: list[str]) -> dict[str, Given]:
    given: dict[str, Given] = {}
    with gathering(problems):
        for item in read_settings(_config_file(source), source, Config.__struct_fields__) if source is not None else ():
            if given.setdefault(item.key, item) is not item:
                problems.append(f"{item.origin}: {item.key} is given twice")
    for override in overrides:
        with gathering(problems):
            item = read_override(override, _TEXT_KEYS)
            given[item.key] = item
    return given


def load_config(source: str | None = None, overrides: Sequence[str] = (), defaults: Config | None = None) -> Config:
    """`source` is a YAML file or a preset's name."""
    problems: list[str] = []
    given, config = _given(source, overrides, problems), defaults or Config()
    changes: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, item in given.items():
        with gathering(problems):
            if key not in _TYPES:
                raise AsrkitError(_unknown(item))
            section, name = key.split(".")
            changes[section][name] = _checked_value(item)
    for section, values in changes.items():
        earlier = getattr(config, section)
        try:
            config = msgspec.structs.replace(config, **{section: type(earlier)(**asdict(earlier) | values)})
        except ValueError as error:  # settings that do not go together
            keys = [f"{section}.{name}" for name in values if name in str(error)] or [f"{section}.{[*values][-1]}"]
            problems.append(f"{given[keys[0]].origin}: {section}: {error}")
    raise_problems(problems)
    return config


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
