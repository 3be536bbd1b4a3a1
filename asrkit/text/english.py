"""The ways in which a written English token may be read aloud. The audio chooses among them."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import islice, product
from typing import Any

from anyascii import anyascii
lazy import inflect  # which takes a second, so it waits for the first digit

from asrkit.formats.lines import straight_apostrophes
from asrkit.text.cmudict import look_up

MOST_READINGS = 16
_LONGEST_NUMBER = 15  # digits; more are only ever read one by one
_LONGEST_INITIALS = 6


def _table(text: str) -> dict[str, list[str]]:
    """From `key=reading|reading` entries, in which `_` is a space."""
    return {key: readings.replace("_", " ").split("|") for key, readings in re.findall(r"(\S+)=(\S*)", text)}


_ABBREVIATIONS = _table("""
    dr=doctor|drive mr=mister mrs=missus ms=miz|milliseconds st=saint|street prof=professor jr=junior sr=senior
    mt=mount ave=avenue rd=road blvd=boulevard dept=department gov=governor gen=general sen=senator rev=reverend
    capt=captain col=colonel lt=lieutenant sgt=sergeant co=company inc=incorporated ltd=limited vs=versus
    etc=et_cetera e.g=for_example i.e=that_is no.=number fig.=figure vol=volume ch=chapter pp=pages approx=approximately
    jan=january feb=february mar.=march apr=april aug=august sep=september sept=september oct=october nov=november
    dec=december kg=kilograms km=kilometers cm=centimeters mm=millimeters mg=milligrams lb=pounds|pound lbs=pounds
    oz=ounces ft=feet|foot mph=miles_per_hour|miles_an_hour hz=hertz khz=kilohertz hr=hour hrs=hours min=minutes ok=okay
""")
_SYMBOLS = _table("%=percent &=and +=plus| ==equals| @=at #=number|hash| °=degrees §=section ×=times|by ½=half|a_half")
_CURRENCIES = _table("$=dollar|cent £=pound|pence €=euro|cent ¥=yen|sen")
_SCALES = _table("k=thousand m=million b=billion bn=billion")
_LETTER_NAMES = dict(
    zip(
        "bcdefghjklmnopqrstuvwxyz",
        "bee,see,dee,ee,ef,gee,aitch,jay,kay,el,em,en,oh,pea,cue,are,ess,tea,you,vee,double you,ex,why,zee".split(","),
        strict=True,
    )
)
_ROMAN = re.compile(r"(?=..)(X{0,3}|XL|LX{0,3})(IX|IV|V?I{0,3})")
_NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?"


@cache
def _engine() -> Any:
    return inflect.engine()


def _cardinal(digits: str, and_word: str = "") -> str:
    return str(_engine().number_to_words(digits, andword=and_word))


def _one_by_one(digits: str) -> str:
    return " ".join(map(_cardinal, digits))


def _in_pairs(digits: str) -> str:
    """As years and house numbers are read."""
    head, tail = digits[:-2], digits[-2:]
    rest = "hundred" if tail == "00" else f"oh {_cardinal(tail)}" if tail[0] == "0" else _cardinal(tail)
    return f"{_cardinal(head)} {rest}"


def _number(written: str) -> list[str]:
    whole, _, fraction = written.replace(",", "").partition(".")
    singly = [_one_by_one(whole), _one_by_one(whole).replace("zero", "oh")]
    if len(whole) > _LONGEST_NUMBER or (whole.startswith("0") and len(whole) > 1):
        readings = singly + [_cardinal(whole)] * (len(whole) == 2)
    else:
        readings = [_cardinal(whole), _cardinal(whole, "and")]
        readings += [re.sub("^one (?=hundred|thousand|million)", "a ", reading) for reading in readings]
        if len(whole) == 4 and whole[1] != "0":
            readings.append(f"{_cardinal(whole[:2])} hundred" + f" {_cardinal(whole[2:])}" * (whole[2:] != "00"))
        if len(whole) in (3, 4):
            readings.insert(0 if "1100" <= written < "2000" and len(written) == 4 else len(readings), _in_pairs(whole))
        readings += singly * ("," not in written) + [""] * bool(fraction and whole == "0")
    if not fraction:
        return readings
    ends = [
        _one_by_one(fraction),
        _one_by_one(fraction).replace("zero", "oh"),
        *[_cardinal(fraction[:2])] * (len(fraction) == 2),
    ]
    return [f"{reading} point {end}" for reading in readings for end in ends]


def _plural(unit: str, amount: str) -> str:
    return unit if amount.lstrip("0") == "1" or unit in ("pence", "yen") else f"{unit}s"


def _money(sign: str, amount: str, scale: str | None) -> list[str]:
    (unit, coin), (whole, _, cents) = _CURRENCIES[sign], amount.partition(".")
    if scale:
        return [
            f"{number} {_SCALES[scale.lower()][0]} {name}" for number in _number(amount) for name in (f"{unit}s", "")
        ]
    names = [_plural(unit, whole), unit, ""]  # "a five dollar bill", "$5 million"
    if len(cents) != 2:
        return [f"{number} {name}" for name in names for number in dict.fromkeys(_number(amount))]
    change = f"{_cardinal(cents)} {_plural(coin, cents)}"
    ends = [f"{names[0]} and {change}", f"{names[0]} {change}", f"{names[0]} {_cardinal(cents)}", _cardinal(cents)]
    readings = [f"{number} {end}" for number in _number(whole) for end in (names if cents == "00" else ends)]
    return [change] * (whole == "0") + readings + _number(amount)


def _ordinal(digits: str) -> list[str]:
    ordinals = [str(_engine().ordinal(reading)) for reading in _number(digits)[:4]]
    return ordinals + [f"the {ordinal}" for ordinal in ordinals]


def _decade(digits: str) -> list[str]:
    return [re.sub("y$", "ie", reading) + "s" for reading in _number(digits)]


def _time(hours: str, minutes: str) -> list[str]:
    if minutes == "00":
        return [f"{_cardinal(hours)} {end}" for end in ("", "o'clock", "hundred")]
    return [_in_pairs(hours + minutes), f"{_cardinal(hours)} {_cardinal(minutes)}"]


def _fraction(above: str, below: str) -> list[str]:
    parts = {"2": ["half"], "4": ["quarter", "fourth"]}.get(below) or _ordinal(below)[:1]
    tops = [_cardinal(above), *["a", "and a"] * (above == "1")]
    others = [f"{_cardinal(above)} {link} {_cardinal(below)}" for link in ("", "over", "out of")]
    return [f"{top} {_plural(part, above)}" for top in tops for part in parts] + others


def _initials(letters: str) -> list[str]:
    """A model may write a letter or its name."""
    letters = letters.lower().replace(".", "").replace("'", "")
    return [" ".join(letters), " ".join(_LETTER_NAMES.get(letter, letter) for letter in letters)]


def _roman(numeral: str) -> list[str]:
    values = [{"I": 1, "V": 5, "X": 10, "L": 50}[letter] for letter in numeral]
    number = str(sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True)))
    return [_cardinal(number), *_ordinal(number)]


def _word(written: str, stop: str) -> list[str]:
    """`stop` is the full stop after it, if any."""
    word = written.lower()
    if len(word) == 1:
        return _initials(word)
    is_known = bool(look_up(word))
    expanded = _ABBREVIATIONS.get(word + stop) or _ABBREVIATIONS.get(word, [])
    may_be_initials = len(word) <= _LONGEST_INITIALS and "'" not in word and not expanded
    may_be_initials &= (written.isupper() and (len(word) <= 3 or not is_known)) or not re.search("[aeiouy]", word)
    spelt = _initials(word) if may_be_initials else []
    return [*expanded, word, *spelt, *(_roman(written) if _ROMAN.fullmatch(written) else ())]


_PARTS: list[tuple[str, Callable[..., list[str]]]] = [
    (rf"([$£€¥])({_NUMBER})(?i:(bn|[kmb])\b)?", _money),
    (rf"({_NUMBER})([$£€¥])", lambda amount, sign: _money(sign, amount, None)),
    (r"([0-9]{1,2}):([0-5][0-9])(?![0-9])", _time),
    (r"([0-9]{1,3})/([0-9]{1,3})(?![0-9/])", _fraction),
    (r"([0-9]{1,9})(?i:st|nd|rd|th)\b", _ordinal),
    (r"([0-9]{1,3}0)'?s\b", _decade),
    (f"({_NUMBER})", _number),
    (r"(?<=[0-9])[-–:](?=[0-9$£€])", lambda: ["", "to"]),
    (r"^[-−](?=[0-9])", lambda: ["minus", "negative", ""]),
    (r"(?<![\w.])\.([0-9]+)", lambda digits: [f"point {_one_by_one(digits)}"]),
    (r"(?<=[0-9])\.(?=[0-9])", lambda: ["point", "dot", ""]),
    (r"(?<=\w\w)\.(?=[a-z]{2})", lambda: ["dot", ""]),
    (r"(?<=\w)/(?=\w)", lambda: ["", "slash", "per"]),
    (r"((?:[A-Za-z]\.)+[A-Za-z])\b", lambda dotted: _initials(dotted) + _ABBREVIATIONS.get(dotted.lower(), [])),
    (r"([A-Za-z]+(?:'[A-Za-z]+)*)(?=(\.?))", _word),
    (f"([{re.escape(''.join(_SYMBOLS))}])", _SYMBOLS.__getitem__),
    ("([$£€¥])", lambda sign: [f"{_CURRENCIES[sign][0]}s", ""]),
]
_ANY_PART = re.compile("|".join(f"(?P<part{index}>{pattern})" for index, (pattern, _) in enumerate(_PARTS)))


def _part_readings(match: re.Match[str]) -> list[str]:
    assert match.lastgroup and match.lastindex
    pattern, read = _PARTS[int(match.lastgroup.removeprefix("part"))]
    return list(dict.fromkeys(read(*match.groups()[match.lastindex :][: re.compile(pattern).groups])))


def plain_letters(token: str) -> str:
    """Without accents or ligatures. Other scripts and symbols stay as they are."""
    letters = straight_apostrophes(token).replace("ʼ", "'").replace("‘", "'")
    return "".join(anyascii(letter) if "LATIN" in unicodedata.name(letter, "") else letter for letter in letters)


def currency_before(token: str) -> str:
    """The name that follows the next token in speech, if this is the first of `$5 million`."""
    amount = re.fullmatch(rf"\W*([$£€]){_NUMBER}", token)
    return f"{_CURRENCIES[amount[1]][0]}s" if amount else ""


def readings(token: str, currency: str = "") -> list[tuple[str, ...]]:
    """Words in lower case, the likeliest first. A reading is empty if the token may be silent.

    There are none if it holds another script.
    """
    plain = plain_letters(token)
    if any(letter.isalnum() for letter in _ANY_PART.sub("", plain)):
        return []
    parts = [_part_readings(match) for match in _ANY_PART.finditer(plain)]
    if currency and re.match("thousand|[mb]illion|trillion", plain.lower()):
        parts.append([currency, currency[:-1], ""])
    # Change one part at a time before trying their combinations, of which there may be too many.
    firsts = [part[0] for part in parts]
    singly = ([*firsts[:at], other, *firsts[at + 1 :]] for at, part in enumerate(parts) for other in part)
    choices = [*islice(singly, 2 * MOST_READINGS), *islice(product(*parts), 2 * MOST_READINGS)]
    return list(dict.fromkeys(tuple(re.findall("[a-z']+", " ".join(choice))) for choice in choices))[:MOST_READINGS]
