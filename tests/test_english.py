import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrkit.text import cmudict, english


@pytest.mark.parametrize(
    ("token", "said"),
    [
        ("$1,250", "one thousand two hundred and fifty dollars"),
        ("$1,250", "twelve hundred fifty dollars"),
        ("$1", "one dollar"),
        ("£3.50", "three pounds fifty"),
        ("$0.05", "five cents"),
        ("$2bn", "two billion dollars"),
        ("3rd", "third"),
        ("21st,", "the twenty first"),
        ("1999", "nineteen ninety nine"),
        ("1905", "nineteen oh five"),
        ("2005", "two thousand and five"),
        ("1980s", "nineteen eighties"),
        ("1914–18", "nineteen fourteen to eighteen"),
        ("007", "oh oh seven"),
        ("3.14", "three point one four"),
        ("-5°", "minus five degrees"),
        ("9:05", "nine oh five"),
        ("3/4", "three quarters"),
        ("50%", "fifty percent"),
        ("Dr.", "doctor"),
        ("(e.g.,", "for example"),
        ("U.S.A.", "u s a"),
        ("AB1234", "a b one two three four"),
        ("VIII", "the eighth"),
        ("naïve", "naive"),
        ("Æsop’s", "aesop's"),
        ("“don’t!”", "don't"),
        ("well-known", "well known"),
        ("R&D", "r and d"),
        ("—", ""),
    ],
)
def test_a_token_can_be_read_as_people_read_it(token, said):
    assert tuple(said.split()) in english.readings(token)


def test_a_currency_follows_its_scale():
    assert ("million", "dollars") in english.readings("million.", english.currency_before("($5"))
    assert english.readings("million.", english.currency_before("5")) == [("million",)]


@given(st.text("0123456789$£.,:/-%'stndhAIVXé日 ", max_size=40))
def test_any_token_has_a_few_readings_in_plain_words(token):
    readings = english.readings(token)
    assert len(readings) <= english.MOST_READINGS
    assert bool(readings) == ("日" not in token)
    assert all(word.replace("'", "").isascii() and cmudict.guess(word) for words in readings for word in words)


def test_pronunciations():
    assert cmudict.look_up("either") == [("IY1", "DH", "ER0"), ("AY1", "DH", "ER0")]
    assert cmudict.look_up("snorkelfishes") == []
    assert cmudict.guess("snorkelfishes") == cmudict.look_up("snorkel")[0] + cmudict.look_up("fishes")[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Most young rise early every morning.", True),
        ("RUBOUT G M E F THREE NINE", True),
        ("Zorblax met the flimwort.", True),
        ("La casa es grande.", False),
        ("Der Hund ist sehr gut.", False),
        ("Je suis content de la voir.", False),
        ("Hyvää huomenta, mitä kuuluu?", False),
        ("Вода была тихой", False),
        ("1999 — 42", None),
    ],
)
def test_english_is_told_from_other_languages(text, expected):
    assert cmudict.seems_english(text.split()) is expected
