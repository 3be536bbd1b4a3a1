"""M4A, videos' sound tracks and whatever else needs FFmpeg, through PyAV.

Timestamps are rounded or guessed in many containers. So a file is decoded once, noting how many samples come before
each packet, and a segment is found by the packets' places in the file.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from asrkit.formats.sound import Frames, Sound, Spliced, mapped, not_finite, once_a_file, truncated, unreadable

_BARE_STREAMS = ("aac", "ac3", "eac3", "amr", "mp3")  # they have no index, so seeking by time reads from the start
_TIMED_CONTAINERS = ("mov", "matroska", "asf", "avi", "flv")  # their headers give a duration
_DEMUXERS = (*_BARE_STREAMS, *_TIMED_CONTAINERS, "mpeg", "mpegts", "ogg", "wav", "w64", "aiff", "caf", "flac", "wv")
# No playlist is among those, and with no protocol allowed a reference within a container leads nowhere either.
_OPTIONS = {"format_whitelist": ",".join(_DEMUXERS), "protocol_whitelist": "none"}
_ANCHOR_SECONDS = 0.5  # at least this much is decoded and dropped after a seek, while the decoder settles
_MOST_MISSING_SECONDS = 0.5
_LEAST_LEAD_SECONDS = 0.1  # a smaller offset of the sound from the picture is a codec's delay
_CLUSTER, _CUES = b"\x1f\x43\xb6\x75", b"\x1c\x53\xbb\x6b"  # Matroska's marks for a run of packets and for the index


class _Anchor(NamedTuple):
    sample: int  # how many the packets before it give
    position: int  # bytes
    timestamp: int


class _AacPackets(NamedTuple):
    """With these an MP4 need not be opened for each segment, which reads its table of every packet."""

    positions: array[int]  # bytes
    sizes: array[int]
    settings: bytes  # the decoder's


class _Track(NamedTuple):
    samples: int
    rate: int
    channels: int
    anchors: list[_Anchor]
    lead: int  # samples of silence, where the sound starts after the picture
    unindexed_header: int  # its length, if this is Matroska with no index, as browsers record it; otherwise 0
    aac: _AacPackets | None


@contextmanager
def _opened(path: Path, head: bytes = b"", start: int = 0) -> Iterator[tuple[Any, Any]]:
    """The container and its sound track, with `head` in place of the bytes before `start`."""
    with Spliced(path, head, start) as content:
        try:
            container = av.open(content, "r", container_options=_OPTIONS)
        except (av.FFmpegError, UnicodeError) as error:
            raise unreadable(path, "it is truncated, or in no format that asrkit knows") from error
        with container:
            stream = container.streams.best("audio")
            if stream is None or stream.codec_context is None:
                raise unreadable(path, "it has no sound track that can be decoded")
            try:
                yield container, stream
            except av.FFmpegError as error:
                raise truncated(path, str(error.strerror).lower()) from error


def _frames(packet: Any, may_fail: bool) -> list[Any]:
    """Packets may fail until the decoder has found its feet."""
    try:
        return list(packet.decode())
    except av.InvalidDataError:
        if may_fail:
            return []
        raise


def _unindexed_header(path: Path) -> int:
    with mapped(path) as content:
        length = max(0, content.find(_CLUSTER))
        return length if content.find(_CUES, 0, length) < 0 else 0


def _shortcut(path: Path, header: int, position: int) -> tuple[bytes, int]:
    """The header, and where the cluster starts that holds `position`. Together they make a file that starts there."""
    with mapped(path) as content:
        return content[:header], max(header, content.rfind(_CLUSTER, header, position))


def _is_whole(aac: _AacPackets, anchors: list[_Anchor], frame_samples: int) -> bool:
    """Whether each packet is played once and in full, where an edit list could skip or repeat some."""
    if not (anchors and aac.settings and all(earlier < later for earlier, later in pairwise(aac.positions))):
        return False
    count = bisect_left(aac.positions, anchors[-1].position) - bisect_left(aac.positions, anchors[0].position)
    return anchors[-1].sample - anchors[0].sample == count * frame_samples


@once_a_file
def _track(path: Path) -> _Track:
    anchors: list[_Anchor] = []
    samples, longest, position, first, latest = 0, 0, -1, None, 0.0
    with _opened(path) as (container, stream):
        is_aac = container.format.name.startswith("mov") and stream.codec_context.name == "aac"
        aac = _AacPackets(array("q"), array("i"), stream.codec_context.extradata or b"")
        for packet in container.demux():
            if packet.pts is not None or packet.dts is not None:
                ticks = (packet.dts if packet.pts is None else packet.pts) + (packet.duration or 0)
                latest = max(latest, ticks * float(packet.time_base))
            if packet.stream.index != stream.index:
                continue
            if is_aac and packet.pos is not None:
                aac.positions.append(packet.pos)
                aac.sizes.append(packet.size)
            if packet.pos is not None and packet.pos > position:
                position = packet.pos
                is_due = first and (not anchors or samples - anchors[-1].sample >= _ANCHOR_SECONDS * first.sample_rate)
                if is_due and packet.pts is not None:
                    anchors.append(_Anchor(samples, position, packet.pts))
            for frame in _frames(packet, may_fail=first is None):
                first, samples, longest = first or frame, samples + frame.samples, max(longest, frame.samples)
                if (frame.sample_rate, frame.layout.nb_channels) != (first.sample_rate, first.layout.nb_channels):
                    raise unreadable(path, "its sample rate or channels change on the way")
        declared, began = (container.duration or 0) / av.time_base, (container.start_time or 0) / av.time_base
        if container.format.name.startswith(_TIMED_CONTAINERS) and latest < declared - _MOST_MISSING_SECONDS:
            raise truncated(path, f"it has {latest:.1f} of the {declared:.1f} seconds that its header gives")
        if first is None:
            raise unreadable(path, "its sound track is empty or cannot be decoded")
        late = (first.time or 0) - began if container.streams.video else 0
        header = _unindexed_header(path) if container.format.name.startswith("matroska") else 0
    lead = round(late * first.sample_rate) if _LEAST_LEAD_SECONDS < late < latest - began else 0
    whole = aac if is_aac and _is_whole(aac, anchors, longest) else None
    return _Track(lead + samples, first.sample_rate, first.layout.nb_channels, anchors, lead, header, whole)


def _aac_from_anchor(path: Path, aac: _AacPackets, start: _Anchor, wanted: _Anchor) -> Iterator[tuple[int, Any]]:
    decoder: Any = av.CodecContext.create("aac", "r")
    decoder.extradata, sample = aac.settings, wanted.sample
    with path.open("rb") as file:
        for index in range(bisect_left(aac.positions, start.position), len(aac.positions)):
            is_wanted = file.seek(aac.positions[index]) >= wanted.position
            try:
                frames = decoder.decode(av.Packet(file.read(aac.sizes[index])))
            except av.FFmpegError as error:
                if is_wanted:
                    raise truncated(path, str(error.strerror).lower()) from error
                continue
            for frame in frames if is_wanted else ():
                yield sample, frame
                sample += frame.samples


def _from_anchor(path: Path, track: _Track, settled: int, back: int) -> Iterator[tuple[int, Any]]:
    """The frames from anchor `settled` on, each with its first sample. Decoding starts `back` anchors earlier.

    There are none if seeking lands too late. Where that is before the first anchor, all are given.
    """
    anchors, head, resumed = track.anchors, b"", 0
    if back < settled and track.aac:
        yield from _aac_from_anchor(path, track.aac, anchors[settled - back], anchors[settled])
        return
    if back < settled and track.unindexed_header:  # where seeking would read from the start
        head, resumed = _shortcut(path, track.unindexed_header, anchors[settled - back].position)
    with _opened(path, head, resumed) as (container, stream):
        packets, sample = container.demux(stream), 0
        if back < settled:
            start, previous, wanted = anchors[settled - back], anchors[settled - 1], anchors[settled]
            if container.format.name in _BARE_STREAMS:
                container.seek(start.position, unsupported_byte_offset=True)
            elif not head:
                container.seek(start.timestamp, stream=stream)
            is_fed, sample = False, wanted.sample
            for packet in packets:
                if packet.pos is not None:
                    position = packet.pos + resumed - len(head)
                    if is_fed and position == wanted.position:
                        packets = chain([packet], packets)
                        break
                    if position >= wanted.position:
                        return
                    if head and position < start.position:
                        continue
                    is_fed = is_fed or position <= previous.position
                _frames(packet, may_fail=True)
        for packet in packets:
            for frame in _frames(packet, may_fail=not sample):
                yield sample, frame
                sample += frame.samples


def _decoded(path: Path, track: _Track, first: int) -> Iterator[Frames]:
    settled = bisect_right(track.anchors, first, key=attrgetter("sample")) - 1
    back, as_floats = 2, av.AudioResampler("flt")
    while True:
        sample = None
        for sample, frame in _from_anchor(path, track, settled, back):
            if sample + frame.samples > first:
                (converted,) = as_floats.resample(frame)
                piece = np.asarray(converted.to_ndarray(), np.float32).reshape(-1, track.channels)[
                    max(0, first - sample) :
                ]
                if not np.isfinite(piece).all():
                    raise not_finite(path)
                yield piece
        if sample is not None or back >= settled:
            return
        back *= 2


def _pieces(path: Path, track: _Track, first: int, size: int) -> Iterator[Frames]:
    for start in range(first, track.lead, size):
        yield np.zeros((min(size, track.lead - start), track.channels), np.float32)
    yield from _decoded(path, track, max(0, first - track.lead))


def open_media(path: Path) -> Sound:
    track = _track(path)
    return Sound(track.samples, track.rate, track.channels, "OTHER", partial(_pieces, path, track))
