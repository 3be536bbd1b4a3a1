"""An entry of Kaldi's wav.scp: a file's path, or a shell command that ends in `|` and prints a WAV file."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple


class AudioSource(NamedTuple):
    path: str
    channel: int | None = None  # from 1; None for all of them, mixed


class _Decoder(NamedTuple):
    """The arguments with which a program decodes one file and leaves its sound alone, but for the sample rate."""

    arguments: re.Pattern[str]  # of the arguments, each followed by a line break
    channel: Callable[[str], int] = int


def _decoder(pattern: str, channel: Callable[[str], int] = int) -> _Decoder:
    """In `pattern` a space ends an argument."""
    return _Decoder(re.compile(pattern.replace(" ", "\n").replace("FILE", r"(?P<path>-|[^-\n].*)")), channel)


_CHANNEL, _RATE = r"(?P<channel>[1-9]\d?)", r"\d[\d.]{0,9}k?"
_SPH2PIPE_OPTION = r"(?:-p |-f (?:wav|rif|sph) )"
_SOX_FORMAT = rf"(?:-t ?\.?wav |-b ?(?:16|24|32) |-e ?signed(?:-integer)? |-c ?1 |-r ?{_RATE} )"
_FFMPEG_GLOBAL = r"(?:-(?:v|loglevel|threads) \w+ |-(?:nostdin|hide_banner|y|vn) )"
_FFMPEG_FORMAT = rf"(?:{_FFMPEG_GLOBAL}|-f wav |-ac 1 |-ar {_RATE} |-(?:acodec|c:a) pcm_s16le )"
_DECODERS = {
    "cat": [_decoder("FILE ")],
    "flac": [_decoder(r"(?:-[cdsf]+ |--(?:stdout|decode|silent|totally-silent) )+FILE (?:-[cdsf]+ )*")],
    "sph2pipe": [
        _decoder(rf"{_SPH2PIPE_OPTION}*(?:-c {_CHANNEL} {_SPH2PIPE_OPTION}*)?FILE {_SPH2PIPE_OPTION}*"),
        _decoder(rf"{_SPH2PIPE_OPTION}*FILE {_SPH2PIPE_OPTION}*-c {_CHANNEL} {_SPH2PIPE_OPTION}*"),
    ],
    "sox": [
        _decoder(
            rf"(?:-[DRq] |-V\d? |-t ?\.?(?:wav|flac|sph|nist|mp3|ogg) )*FILE {_SOX_FORMAT}*- "
            rf"(?:remix (?:{_CHANNEL}|-) )?(?:channels 1 |rate (?:-[hv] )?{_RATE} )*"
        )
    ],
    "ffmpeg": [
        _decoder(
            rf"{_FFMPEG_GLOBAL}*-i (?:file:|(?![a-z]+:)|(?=pipe:0? ))FILE {_FFMPEG_FORMAT}*"
            rf"(?:(?:-map_channel 0\.0\.|-af pan=mono\|c0=c)(?P<channel>\d\d?) {_FFMPEG_FORMAT}*)?(?:-|pipe:1?) ",
            channel=lambda from_zero: int(from_zero) + 1,
        )
    ],
}
_STANDARD_INPUT = ("-", "pipe:", "pipe:0")
_PLAIN = r"[^\s'\"|;&<>$`\\*?()\[\]{}~#]"  # a character that a shell takes as itself
_WORD = re.compile(rf"""(?:{_PLAIN}++|'[^']*+'|"[^"$`\\]*+")++|\|""")
_QUIET = re.compile(r"\s2> ?/dev/null(?=[\s|])")
_SOX_CONTAINERS = ("WAV", "WAVEX", "FLAC", "NIST", "AIFF", "AU")
_SOX_OUTPUT = "-t wav -b 16 -e signed -c 1 -"
_OWN_SOX_COMMAND = re.compile(rf"sox -D ((?!-){_PLAIN}+) {_SOX_OUTPUT} \|")


def _pipeline(command: str) -> list[list[str]] | None:
    """Each program with its arguments, or None if only a shell could tell them."""
    command = _QUIET.sub("", command)
    if _WORD.sub("", command).strip():
        return None
    programs: list[list[str]] = [[]]
    for word in _WORD.findall(command)[:-1]:
        if word == "|":
            programs.append([])
        else:
            programs[-1] += shlex.split(word) if "'" in word or '"' in word else [word]
    return programs if all(programs) else None


def _decoded(program: str, *arguments: str) -> AudioSource | None:
    for pattern, number in _DECODERS.get(program.rpartition("/")[2], ()):
        if match := pattern.fullmatch("\n".join([*arguments, ""])):
            channel = match.groupdict().get("channel")
            return AudioSource(match["path"], number(channel) if channel else None)
    return None


def parse_entry(entry: str) -> AudioSource | None:
    """The audio that an entry stands for, or None for a command that does more than decode a file."""
    if not entry.endswith("|"):
        return AudioSource(entry)
    if usual := _OWN_SOX_COMMAND.fullmatch(entry):  # ten times quicker, for a corpus of a million FLAC files
        return AudioSource(usual[1])
    first, *later = [_decoded(*words) for words in _pipeline(entry) or ()] or [None]
    if first is None or first.path in _STANDARD_INPUT:
        return None
    converts_only = all(step and step.path in _STANDARD_INPUT and not step.channel for step in later)
    return first if converts_only else None


def format_entry(source: AudioSource, container: str, is_mono_pcm: bool) -> str:
    """Kaldi reads nothing but 16-bit WAV, so any other audio is listed as the command that converts it."""
    path, channel = source
    # Kaldi would see a command, an offset or padding.
    if is_mono_pcm and (path[-1].isalpha() or not re.search(r"(\||:\d+|\s)$", path)):
        return path
    path = f"./{path}" if path.startswith("-") else path
    if container in _SOX_CONTAINERS and not re.search(r"[*?\[]", path):  # sox expands these itself
        return f"sox -D {shlex.quote(path)} {_SOX_OUTPUT}{f' remix {channel}' if channel else ''} |"
    mixing = f"-af 'pan=mono|c0=c{channel - 1}'" if channel else "-ac 1"
    return f"ffmpeg -v error -nostdin -i {shlex.quote(f'file:{path}')} {mixing} -f wav - |"
