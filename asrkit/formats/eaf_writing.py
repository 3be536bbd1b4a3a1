"""Writing ELAN's annotation files, in EAF 3.0."""

import mimetypes
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from asrkit.formats.tiers import without_overlaps
from asrkit.formats.xml_text import legal_in_xml
from asrkit.records import Interval

_AUTHOR, _TIER_TYPE = "asrkit", "default-lt"
_DOCUMENT = {
    "AUTHOR": _AUTHOR,
    "DATE": "1970-01-01T00:00:00Z",  # one is required, and a real one would make equal results differ
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}

SpeakerTiers = Mapping[str, Mapping[str, Sequence[Interval]]]  # speaker, or "" if unknown -> kind -> intervals


def _media_link(audio: Path, directory: Path | None) -> dict[str, str]:
    """ELAN takes what follows file:// as a path, and does not undo percent-encoding."""
    audio = Path(os.path.abspath(audio))  # noqa: PTH100 (keeps links)
    is_video = (mimetypes.guess_type(f"media{audio.suffix}")[0] or "").startswith("video")
    media_type = "audio/x-wav" if audio.suffix.lower() == ".wav" else "video/*" if is_video else "audio/*"
    link = {"MEDIA_URL": f"file:///{audio.as_posix().removeprefix('/')}", "MIME_TYPE": media_type}
    if directory and (directory := directory.resolve()).drive == audio.drive:
        relative = Path(os.path.relpath(audio, directory)).as_posix()
        link["RELATIVE_MEDIA_URL"] = relative if relative.startswith("../") else f"./{relative}"
    return link


def eaf_text(speakers: SpeakerTiers, audio: Path | None, directory: Path | None = None) -> str:
    """Tiers are named KIND@SPEAKER. `directory` is where the file will lie, so that it can move with its audio."""
    root = Element("ANNOTATION_DOCUMENT", _DOCUMENT)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if audio:
        SubElement(header, "MEDIA_DESCRIPTOR", _media_link(audio, directory))
    time_order = SubElement(root, "TIME_ORDER")
    boundaries: list[tuple[float, Element, str]] = []
    for speaker, kinds in speakers.items():
        participant = {"PARTICIPANT": speaker} if speaker else {}
        for kind, intervals in kinds.items():
            for name, layer in without_overlaps(f"{kind}@{speaker}" if speaker else kind, intervals, 3).items():
                tier = SubElement(root, "TIER", participant, LINGUISTIC_TYPE_REF=_TIER_TYPE, TIER_ID=name)
                for label, start, end, _ in layer:
                    key = f"a{len(boundaries) // 2 + 1}"
                    annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=key)
                    SubElement(annotation, "ANNOTATION_VALUE").text = label
                    boundaries += [(start, annotation, "TIME_SLOT_REF1"), (end, annotation, "TIME_SLOT_REF2")]
    for number, (seconds, annotation, side) in enumerate(sorted(boundaries, key=lambda item: item[0]), start=1):
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(round(seconds * 1000)))
        annotation.set(side, f"ts{number}")
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(boundaries) // 2)
    SubElement(
        root, "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=_TIER_TYPE, TIME_ALIGNABLE="true"
    )
    indent(root, "    ")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{legal_in_xml(tostring(root, "unicode"))}\n'


def began_as_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return f' AUTHOR="{_AUTHOR}"'.encode() in file.read(1024)
