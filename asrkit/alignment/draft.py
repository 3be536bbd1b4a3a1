"""One recording's alignment on its way: from the model's frames to stretches, and from those to the result."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

from asrkit.alignment.matching import Matched, Spoken
from asrkit.alignment.passages import Stretch
from asrkit.alignment.result import AlignedPhone, AlignedText, AlignedWord, Gap
from asrkit.alignment.script import UNKNOWN_PHONE, Token
from asrkit.ctc.viterbi import Span
from asrkit.models.interface import SpeechModel
from asrkit.recognition.recordings import Recording
from asrkit.recognition.timing import in_milliseconds, token_times
from asrkit.records import Interval
from asrkit.text.alphabet import WORD_START
from asrkit.text.units import SILENT_TOKENS

_EDGE_SECONDS = 0.5  # of untranscribed speech, which is all that the words beside it need
_SHORTEST_GAP = 0.019  # seconds; a shorter one only comes from timing its sides in two passages
_REACH_SECONDS, _REACH_FRAMES = 0.13, 6  # together, the farthest that a word's edge is from its spikes


class _Part(NamedTuple):
    token: int | None  # None for untranscribed speech
    units: list[Interval]  # the model's own
    stretches: list[Stretch]


def _spread(labels: Sequence[str], start: float, end: float) -> list[Interval]:
    step = (end - start) / len(labels)
    return [Interval(label, start + rank * step, start + (rank + 1) * step) for rank, label in enumerate(labels)]


def _sounded(spoken: Spoken) -> list[tuple[str, Span]]:
    """Its units, less those that only part words."""
    units = list(zip(spoken.reading.names, spoken.spans, strict=True))
    return [unit for unit in units if unit[0] not in SILENT_TOKENS] or units


class Draft:
    def __init__(self, recording: Recording, tokens: Sequence[Token], matched: Matched, model: SpeechModel) -> None:
        self._recording, self._tokens, self._matched, self._model = recording, tokens, matched, model
        self._reach = _REACH_SECONDS + _REACH_FRAMES * model.frame_shift
        self._parts = list(self._rough_parts())
        self.stretches = [stretch for part in self._parts for stretch in part.stretches]

    def _rough_parts(self) -> Iterator[_Part]:
        model, scale = self._model, self._recording.stretch
        parts: list[tuple[int | None, list[tuple[str, Span]]]] = [
            *((None, [(UNKNOWN_PHONE, Span(*gap, 0.0))]) for gap in self._matched.untranscribed),
            *((index, _sounded(spoken)) for index, spoken in self._matched.tokens.items()),
        ]
        parts.sort(key=lambda part: part[1][0][1].start)
        every = [unit for _, units in parts for unit in units]
        names, spans = [name for name, _ in every], [span for _, span in every]
        times = iter(token_times(spans, names, model, self._recording.seconds / scale))
        for index, units in parts:
            timed = [Interval(name, start * scale, end * scale, p) for name, start, end, p in islice(times, len(units))]
            frames = units[0][1].start, units[-1][1].end
            start, end = ((model.frame_offset + frame * model.frame_shift) * scale for frame in frames)
            if index is None:
                yield _Part(index, timed, self._edges(start, end, timed[0]))
            else:
                yield _Part(index, timed, [self._stretch(start, end, self._matched.tokens[index], timed)])

    def _edges(self, start: float, end: float, whole: Interval) -> list[Stretch]:
        pieces = [(start, end, whole)]
        if end - start > 2 * (_EDGE_SECONDS + self._reach) + 1:
            opened, closing = start + _EDGE_SECONDS, end - _EDGE_SECONDS
            pieces = [(start, opened, whole._replace(end=opened)), (closing, end, whole._replace(start=closing))]
        return [Stretch(first, last, self._reach, (((UNKNOWN_PHONE,),),), [rough]) for first, last, rough in pieces]

    def _sounds_of(self, unit: str) -> list[str]:
        """A piece of a word is too long and too rare to have a sound of its own, so its letters stand in."""
        units = self._model.units
        if units.kind != "phones" and unit not in units.ids:
            return [UNKNOWN_PHONE]
        return list(unit.removeprefix(WORD_START) or unit) if units.kind == "bpe" else [unit]

    def _stretch(self, start: float, end: float, spoken: Spoken, units: Sequence[Interval]) -> Stretch:
        if words := spoken.reading.sounds:
            rough = _spread([phone for variants in words for phone in variants[0]], units[0].start, units[-1].end)
        else:
            rough = [sound for unit in units for sound in _spread(self._sounds_of(unit.label), unit.start, unit.end)]
            words = ((tuple(sound.label for sound in rough),),)
        return Stretch(start, end, self._reach, words, rough)

    def _phones(self, part: _Part) -> list[Interval]:
        """Untranscribed speech has one."""
        sounds = [sound for stretch in part.stretches for sound in stretch.refined or stretch.rough]
        if part.token is None:
            return [sounds[0]._replace(end=sounds[-1].end)]
        if (spoken := self._matched.tokens[part.token]).reading.sounds:
            return [Interval(name, start, end, spoken.confidence) for name, start, end, _ in sounds]
        ends = accumulate((len(self._sounds_of(unit.label)) for unit in part.units), initial=0)
        return [
            unit._replace(start=sounds[first].start, end=sounds[end - 1].end)
            for unit, (first, end) in zip(part.units, pairwise(ends), strict=True)
        ]

    def result(self, is_english: bool) -> AlignedText:
        each_part = list(map(self._phones, self._parts))
        ordered = in_milliseconds(list(chain(*each_part)), self._recording.seconds, _SHORTEST_GAP)
        found = [
            (part.token, list(islice(ordered, len(own)))) for part, own in zip(self._parts, each_part, strict=True)
        ]
        phones_of, spoken = dict(found), self._matched.tokens
        words: list[AlignedWord] = []
        phones, unspoken, unlisted = [], [], set[str]()
        starts = [index for index, token in enumerate(self._tokens) if not token.continues]
        for first, end in pairwise([*starts, len(self._tokens)]):
            parts, place = self._tokens[first:end], None if self._tokens[first].text is None else len(words)
            own = [phone for index in range(first, end) for phone in phones_of.get(index, ())]
            phones += [AlignedPhone(name, start, stop, round(p or 0.0, 3), place) for name, start, stop, p in own]
            for index, part in enumerate(parts, start=first):
                for reading in [spoken[index].reading] if index in spoken else part.readings[:1]:
                    unlisted.update(reading.unlisted)
            text = "".join(part.text or "" for part in parts)
            if text and own:
                total = sum(spoken[index].confidence for index in range(first, end) if index in spoken)
                words.append(AlignedWord(text, own[0].start, own[-1].end, round(total / len(parts), 3), "aligned"))
            elif text:
                unspoken += [len(words)] * any(part.should_be_spoken for part in parts)
                words.append(AlignedWord(text, None, None, 0.0, "missing"))
        return AlignedText(
            audio=str(self._recording.audio),
            duration=self._recording.seconds,
            words=words,
            phones=phones,
            untranscribed=[Gap(own[0].start, own[0].end) for index, own in found if index is None],
            unspoken=unspoken,
            out_of_lexicon=sorted(unlisted),
            is_english=is_english,
            matches=self._matched.is_match,
        )
