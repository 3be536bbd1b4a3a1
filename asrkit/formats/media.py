"""M4A, videos' sound tracks and whatever else needs FFmpeg, through PyAV.

Timestamps are rounded or guessed in many containers. So a file is decoded once, noting how many samples come before
each packet, and a segment is found by the packets' places in the file.
"""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from asrkit.formats.sound import Frames, Sound, Spliced, not_finite, once_a_file, truncated, unreadable

_BARE_STREAMS = ("aac", "ac3", "eac3", "amr", "mp3")  # they have no index, so seeking by time reads from the start
_TIMED_CONTAINERS = ("mov", "matroska", "asf", "avi", "flv")  # their headers give a duration
_DEMUXERS = (*_BARE_STREAMS, *_TIMED_CONTAINERS, "mpeg", "mpegts", "ogg", "wav", "w64", "aiff", "caf", "flac", "wv")
# No playlist is among those, and with no protocol allowed a reference within a container leads nowhere either.
_OPTIONS = {"format_whitelist": ",".join(_DEMUXERS), "protocol_whitelist": "none"}
_ANCHOR_SECONDS = 0.5  # at least this much is decoded and dropped after a seek, while the decoder settles
_MOST_MISSING_SECONDS = 0.5
_LEAST_LEAD_SECONDS = 0.1  # a smaller offset of the sound from the picture is a codec's delay


class _Anchor(NamedTuple):
    sample: int  # how many the packets before it give
    position: int  # bytes
    timestamp: int


class _Track(NamedTuple):
    samples: int
    rate: int
    channels: int
    anchors: list[_Anchor]
    lead: int  # samples of silence, where the sound starts after the picture


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its sound track."""
    with Spliced(path) as content:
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


@once_a_file
def _track(path: Path) -> _Track:
    anchors: list[_Anchor] = []
    samples, position, first, latest = 0, -1, None, 0.0
    with _opened(path) as (container, stream):
        for packet in container.demux():
            if packet.pts is not None or packet.dts is not None:
                ticks = (packet.dts if packet.pts is None else packet.pts) + (packet.duration or 0)
                latest = max(latest, ticks * float(packet.time_base))
            if packet.stream.index != stream.index:
                continue
            if packet.pos is not None and packet.pos > position:
                position = packet.pos
                is_due = first and (not anchors or samples - anchors[-1].sample >= _ANCHOR_SECONDS * first.sample_rate)
                if is_due and packet.pts is not None:
                    anchors.append(_Anchor(samples, position, packet.pts))
            for frame in _frames(packet, may_fail=first is None):
                first, samples = first or frame, samples + frame.samples
                if (frame.sample_rate, frame.layout.nb_channels) != (first.sample_rate, first.layout.nb_channels):
                    raise unreadable(path, "its sample rate or channels change on the way")
        declared, began = (container.duration or 0) / av.time_base, (container.start_time or 0) / av.time_base
        if container.format.name.startswith(_TIMED_CONTAINERS) and latest < declared - _MOST_MISSING_SECONDS:
            raise truncated(path, f"it has {latest:.1f} of the {declared:.1f} seconds that its header gives")
        if first is None:
            raise unreadable(path, "its sound track is empty or cannot be decoded")
        late = (first.time or 0) - began if container.streams.video else 0
    lead = round(late * first.sample_rate) if _LEAST_LEAD_SECONDS < late < latest - began else 0
    return _Track(lead + samples, first.sample_rate, first.layout.nb_channels, anchors, lead)


def _from_anchor(path: Path, anchors: list[_Anchor], settled: int, back: int) -> Iterator[tuple[int, Any]]:
    """The frames from anchor `settled` on, each with its first sample. Decoding starts `back` anchors earlier.

    There are none if seeking lands too late. Where that is before the first anchor, all are given.
    """
    with _opened(path) as (container, stream):
        packets, sample = container.demux(stream), 0
        if back < settled:
            start, previous, wanted = anchors[settled - back], anchors[settled - 1], anchors[settled]
            if container.format.name in _BARE_STREAMS:
                container.seek(start.position, unsupported_byte_offset=True)
            else:
                container.seek(start.timestamp, stream=stream)
            is_fed, sample = False, wanted.sample
            for packet in packets:
                if is_fed and packet.pos == wanted.position:
                    packets = chain([packet], packets)
                    break
                if packet.pos is not None and packet.pos >= wanted.position:
                    return
                is_fed = is_fed or (packet.pos is not None and packet.pos <= previous.position)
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
        for sample, frame in _from_anchor(path, track.anchors, settled, back):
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
