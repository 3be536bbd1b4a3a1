"""The options of `prep textgrid` and `prep elan`."""

from typing import Annotated

from typer import Option

Tiers = Annotated[
    list[str] | None,
    Option(
        "--tier",
        metavar="NAME",
        help="A tier that holds the transcript, or a pattern such as 'tx@*'. Repeat it for more.",
        show_default="the only one, or else list them",
    ),
]
SpeakerTier = Annotated[
    str | None,
    Option(
        "--speaker-tier",
        metavar="NAME",
        help="A tier whose labels say who speaks.",
        show_default="the tier's participant or name, or else the folder or recording",
    ),
]
