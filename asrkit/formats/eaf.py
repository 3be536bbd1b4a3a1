"""Reading ELAN's annotation files."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_text
from asrkit.formats.tiers import Annotation, Tier

_ALIGNED, _REFERRING = "ANNOTATION/ALIGNABLE_ANNOTATION", "ANNOTATION/REF_ANNOTATION"
_REMEDY = "open it in ELAN and save it again"


class MediaLink(NamedTuple):
    urls: list[str]  # as written, the relative one first
    origin: float  # the second of the recording at which the annotations' clock starts


class _Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Element, int] = {}
        builder, parser = TreeBuilder(), expat.ParserCreate()

        def start(tag: str, attributes: dict[str, str]) -> None:
            self.lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

        def refuse_doctype(*_: object) -> None:
            raise AsrkitError(
                f"{path}, line {parser.CurrentLineNumber}: a DOCTYPE is refused, since its entities can read other "
                "files or fill the memory; ELAN writes none, so remove it"
            )

        parser.StartElementHandler, parser.EndElementHandler = start, builder.end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse_doctype
        try:
            parser.Parse(read_text(path), True)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            remedy = "mend that line, or go back to one of ELAN's backups"
            raise AsrkitError(f"{path}, line {error.lineno}: the XML is broken ({cause}); {remedy}") from error
        self.root = builder.close()
        if self.root.tag != "ANNOTATION_DOCUMENT":
            raise self.error(self.root, f"this is not an ELAN file, as it starts with <{self.root.tag[:40]}>")
        for header in self.root.iterfind("HEADER"):
            if (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
                raise self.error(header, f"its times are in {units}, not milliseconds")

    def error(self, element: Element, cause: str) -> AsrkitError:
        return AsrkitError(f"{self.path}, line {self.lines[element]}: {cause}; {_REMEDY}")

    def seconds(self, element: Element, attribute: str, default: float) -> float:
        if not (value := element.get(attribute, "").strip()):
            return default
        if not re.fullmatch(r"-?\d{1,15}(\.\d*)?", value):
            raise self.error(element, f"{attribute} is {value[:40]!r}, not a number of milliseconds")
        return float(value) / 1000

    def by_id(self, elements: Sequence[Element], attribute: str) -> dict[str, Element]:
        found: dict[str, Element] = {}
        for element in elements:
            if found.setdefault(key := element.get(attribute, ""), element) is not element:
                raise self.error(element, f"the {attribute} {key[:40]!r} is used twice")
        return found


def _timed_runs(tier: Element, times: Mapping[str | None, float]) -> Iterator[tuple[list[Element], float, float]]:
    """Its annotations with their times. Those that meet at a boundary with no time are taken together."""
    waiting = dict.fromkeys(tier.iterfind(_ALIGNED))
    starting_at = {element.get("TIME_SLOT_REF1"): element for element in waiting}

    def time(element: Element, side: int) -> float:
        return times.get(element.get(f"TIME_SLOT_REF{side}"), math.nan)

    for first in sorted(waiting, key=lambda element: math.isnan(time(element, 1))):
        run, following = [], first
        while following in waiting:
            del waiting[following]
            run.append(following)
            if math.isnan(time(following, 2)):
                following = starting_at.get(following.get("TIME_SLOT_REF2"), following)
        if run:
            yield run, time(first, 1), time(run[-1], 2)


def _in_order(siblings: Sequence[Element]) -> Sequence[Element]:
    """A subdivision's parts each name the one before. If they make no chain, the file's order stands."""
    after = {element.get("PREVIOUS_ANNOTATION"): element for element in siblings}
    chain, key = [], None
    while key in after:
        chain.append(after.pop(key))
        key = chain[-1].get("ANNOTATION_ID")
    return chain if len(chain) == len(siblings) else siblings


def _annotations(document: _Document, tiers: Sequence[Element]) -> dict[Element, list[Annotation]]:
    """Each tier's. What has no times of its own is joined under the nearest annotation above it that has."""
    slots = document.by_id(document.root.findall("TIME_ORDER/TIME_SLOT"), "TIME_SLOT_ID")
    times: dict[str | None, float] = {key: document.seconds(s, "TIME_VALUE", math.nan) for key, s in slots.items()}
    document.by_id(document.root.findall("TIER/ANNOTATION/*[@ANNOTATION_ID]"), "ANNOTATION_ID")
    children: dict[str | None, dict[Element, list[Element]]] = {}  # a parent's id -> a tier -> its parts there
    for tier in tiers:
        for element in tier.iterfind(_REFERRING):
            children.setdefault(element.get("ANNOTATION_REF"), {}).setdefault(tier, []).append(element)
    found: dict[Element, list[Annotation]] = {tier: [] for tier in tiers}

    def add(tier: Element, parts: Sequence[Element], start: float, end: float) -> None:
        text = " ".join(filter(None, (part.findtext("ANNOTATION_VALUE", "").strip() for part in parts)))
        found[tier].append(Annotation(text, start, end, document.lines[parts[0]]))

    for top in tiers:
        for run, start, end in _timed_runs(top, times):
            parts: dict[Element, list[Element]] = {}
            stack = [(top, element) for element in reversed(run)]
            while stack:
                tier, element = stack.pop()
                parts.setdefault(tier, []).append(element)
                for below, siblings in children.pop(element.get("ANNOTATION_ID"), {}).items():
                    stack += [(below, sibling) for sibling in reversed(_in_order(siblings))]
            for tier, elements in parts.items():
                add(tier, elements, start, end)
    for orphans in children.values():
        for tier, elements in orphans.items():
            add(tier, elements, math.nan, math.nan)
    return found


def _participants(tiers: Mapping[str, Element]) -> dict[str, str]:
    """A tier that names none has its parent's."""
    found: dict[str, str] = {}
    for name in tiers:
        lineage = []
        while name in tiers and name not in found:
            found[name] = tiers[name].get("PARTICIPANT", "").strip()
            lineage.append(name)
            name = name if found[name] else tiers[name].get("PARENT_REF", name)
        found |= dict.fromkeys(lineage, found.get(name, ""))
    return found


def read_eaf(path: Path) -> tuple[list[Tier], list[MediaLink]]:
    document = _Document(path)
    tiers = document.by_id(document.root.findall("TIER"), "TIER_ID")
    annotations, participants = _annotations(document, list(tiers.values())), _participants(tiers)
    links = [
        MediaLink(
            [url for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if (url := element.get(key))],
            document.seconds(element, "TIME_ORIGIN", 0.0),
        )
        for element in document.root.iterfind("HEADER/MEDIA_DESCRIPTOR")
    ]
    return [Tier(name, annotations[tier], participants[name]) for name, tier in tiers.items()], links
