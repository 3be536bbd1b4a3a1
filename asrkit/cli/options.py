"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asrkit.records import Metric, Precision

DEFAULT_SET = "test"
DEFAULT_DEVICE = "auto"

Exp = Annotated[Path, Argument(metavar="EXP", help="The experiment directory.", show_default=False)]
OptionalExp = Annotated[Path | None, Argument(metavar="[EXP]", help="The experiment directory.", show_default=False)]
Language = Annotated[
    str,
    Option("--language", metavar="CODE", help="With en, CMUdict and English numbers are used; with any other, not."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
SetName = Annotated[str, Option("--set", metavar="NAME", help="The set to work on.")]
HeldOutSet = Annotated[
    str | None, Option("--set", metavar="NAME", help="The set to work on.", show_default="test, or else dev")
]
ScoredBy = Annotated[
    Metric | None, Option(case_sensitive=False, help="What to count.", show_default="per for phones, else wer")
]
Device = Annotated[str, Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N.")]
NetworkPrecision = Annotated[
    Precision, Option("--precision", help="Of a pretrained network.", show_default="the quickest on this device")
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        metavar="M",
        help="A model's name in EXP, a model or experiment directory, or a Hugging Face id.",
        show_default="the one trained last",
    ),
]
ConfigSource = Annotated[
    str | None, Option("--config", "-c", metavar="CONFIG", help="A YAML file or a preset's name.", show_default=False)
]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings that override CONFIG.", show_default=False)
]
