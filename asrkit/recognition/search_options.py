"""The options of the prefix search, which `decode` and `transcribe` share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from asrkit.formats.lines import read_lines
from asrkit.models.interface import SpeechModel
from asrkit.records import DEFAULT_BEAM, Lexicon
from asrkit.text.lexicon import read_lexicon
lazy from asrkit.search.decoder import BeamDecoder


class SearchOptions(NamedTuple):
    beam: int | None = None
    lm: str | None = None
    lexicon: Path | None = None
    hotwords: Path | None = None
    lm_weight: float | None = None
    word_bonus: float | None = None
    hotword_bonus: float | None = None

    @property
    def weights(self) -> dict[str, Any]:
        """Those that were given."""
        names = "lm_weight", "word_bonus", "hotword_bonus"
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def new_decoder(
    model: SpeechModel, options: SearchOptions, recase: Callable[[str], str], more_hotwords: Iterable[str] = ()
) -> BeamDecoder | None:
    """None, for the best path, if no option is given. `recase` is applied to a lexicon's words."""
    hotwords = list(more_hotwords)
    if options.hotwords:
        hotwords += (line for _, line in read_lines(options.hotwords))
    if options == SearchOptions() and not hotwords:
        return None
    lexicon: Lexicon | None = None
    if options.lexicon:
        lexicon, hotwords = {}, list(map(recase, hotwords))
        for word, pronunciations in read_lexicon(options.lexicon, bare_words=True).items():
            lexicon.setdefault(recase(word), []).extend(pronunciations)
    return BeamDecoder(
        model.units.alphabet,
        lm=options.lm,
        lexicon=lexicon,
        hotwords=hotwords,
        beam=DEFAULT_BEAM if options.beam is None else options.beam,
        topology=model.topology,
        **options.weights,
    )
