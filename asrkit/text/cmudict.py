"""English pronunciations: CMUdict's, and guesses for the words that it lacks."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distribution
from itertools import count, takewhile
from pathlib import Path

from asrkit.formats.lines import straight_apostrophes

Pronunciation = tuple[str, ...]

_LETTER_SOUNDS = {
    letters: tuple(phones.split("."))
    for letters, phones in re.findall(
        r"(\w+):(\S+)",
        """a:AE0 b:B c:K d:D e:EH0 f:F g:G h:HH i:IH0 j:JH k:K l:L m:M n:N o:OW0 p:P q:K r:R s:S t:T u:AH0 v:V w:W x:K.S
        y:IY0 z:Z ch:CH sh:SH th:TH ph:F ng:NG ck:K qu:K.W wh:W ce:S ci:S.IH0 ee:IY0 ea:IY0 ie:IY0 oo:UW0 ou:AW0 ow:OW0
        ai:EY0 ay:EY0 oi:OY0 oy:OY0 au:AO0 aw:AO0 er:ER0 ir:ER0 ur:ER0 ed:D es:Z ly:L.IY0 ing:IH0.NG tion:SH.AH0.N""",
    )
}
_SHORTEST_PIECE, _LONGEST_PIECE = 4, 16  # shorter entries are often initials
# CMUdict has many foreign words as names, so the commonest words of each side decide between similar shares.
_ENGLISH_WORDS = frozenset(
    "the and of to that you with this his her they are were from have had not she it your".split()
)
_FOREIGN_WORDS = frozenset(
    "el la los las le les il de del des du que es est et en un une una y por con je der das und ist ich ein zu den "
    "het een van di che non da um os na se och att og ja nie dan yang ang wa".split()
)
_SURE_SHARE, _LEAST_SHARE = 0.65, 0.5


@cache
def _entries() -> dict[str, str]:
    """Only CMU's data, which is under a BSD licence, is read. The package's code, under the GPL, is never imported."""
    text = Path(str(distribution("cmudict").locate_file("cmudict/data/cmudict.dict"))).read_text(encoding="utf-8")
    return dict(re.findall(r"^(\S+) ([^#\n]+)", text, re.MULTILINE))


def look_up(word: str) -> list[Pronunciation]:
    """Of a word in lower case. Vowels end in their stress."""
    entries = _entries()
    keys = (f"{word}({number})" if number > 1 else word for number in count(1))
    return [tuple(entries[key].split()) for key in takewhile(entries.__contains__, keys)]


def guess(word: str) -> Pronunciation:
    """The sounds of the fewest pieces that make it up: entries of the dictionary, or else letters."""
    letters = re.sub("[^a-z]", "", word)
    best: list[tuple[int, Pronunciation]] = [(0, ())]  # for each start of the word, its pieces and its sounds
    for end in range(1, len(letters) + 1):
        options = []
        for start in range(max(0, end - _LONGEST_PIECE), end):
            piece, (pieces, sounds) = letters[start:end], best[start]
            found = look_up(piece)[:1] if len(piece) >= _SHORTEST_PIECE else []
            if more := _LETTER_SOUNDS.get(piece) or next((phones for phones in found if len(phones) <= len(piece)), ()):
                is_doubled = sounds[-1:] == more[:1]
                options.append((pieces + 1, sounds + more[is_doubled:]))
        best.append(min(options))
    return best[-1][1]


def seems_english(tokens: Iterable[str]) -> bool | None:
    """None if there are no words to judge by."""
    words = re.findall(r"[^\W\d_]+(?:'[^\W\d_]+)*", " ".join(
        straight_apostrophes(token).lower() for token in tokens if not any(map(str.isdigit, token))
    ))  # fmt: skip
    if not words:
        return None
    entries = _entries()
    known = sum(word in entries for word in words)
    lead = sum((word in _ENGLISH_WORDS) - (word in _FOREIGN_WORDS) for word in words)
    if lead > 0:
        return known + 1 >= _LEAST_SHARE * len(words)
    return known >= _SURE_SHARE * len(words) and lead > -0.05 * len(words)
