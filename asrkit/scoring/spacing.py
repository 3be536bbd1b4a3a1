"""Scripts that put no spaces between words, where WER would count whole phrases."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from asrkit.records import Metric

_HAN_AND_KANA = "[\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
_THAI_TO_KHMER = "[\u0e00-\u109f\u1780-\u17ff]"  # with Lao, Tibetan and Burmese
_ANY = re.compile(f"{_HAN_AND_KANA}|{_THAI_TO_KHMER}")
_LONGER_THAN_A_WORD = re.compile(f"{_HAN_AND_KANA}{{5}}|{_THAI_TO_KHMER}{{12}}")
_SAMPLED_UTTERANCES = 2000


def lacks_spaces(transcripts: Iterable[Sequence[str]]) -> bool:
    """Whether most of the text is such phrases. Chinese that has been cut into words is not."""
    in_phrases = characters = 0
    for words in islice(transcripts, _SAMPLED_UTTERANCES):
        phrase = _ANY if len(words) == 1 else _LONGER_THAN_A_WORD
        in_phrases += sum(len(word) for word in words if phrase.search(word))
        characters += sum(map(len, words))
    return 2 * in_phrases > characters


def usual_metric(transcripts: Iterable[Sequence[str]]) -> Metric:
    return "cer" if lacks_spaces(transcripts) else "wer"
