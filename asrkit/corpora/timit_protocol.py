"""The TIMIT protocol of Kaldi's egs/timit/s5: who is in each set, and how phones are folded."""

from collections.abc import Collection, Sequence

from asrkit.errors import AsrkitError
from asrkit.records import PhoneMap

CORE_TEST_SPEAKERS = frozenset(
    """mdab0 mwbt0 felc0 mtas1 mwew0 fpas0 mjmp0 mlnt0 fpkt0 mlll0 mtls0 fjlm0 mbpm0 mklt0 fnlp0 mcmj0
    mjdh0 fmgd0 mgrt0 mnjm0 fdhc0 mjln0 mpam0 fmld0""".split()
)
DEV_SPEAKERS = frozenset(
    """faks0 fdac1 fjem0 mgwt0 mjar0 mmdb1 mmdm2 mpdf0 fcmh0 fkms0 mbdg0 mbwm0 mcsh0 fadg0 fdms0 fedw0
    mgjf0 mglb0 mrtk0 mtaa0 mtdt0 mthc0 mwjg0 fnmr0 frew0 fsem0 mbns0 mmjr0 mdls0 mdlf0 mdvc0 mers0
    fmah0 fdrw0 mrcs0 mrjm4 fcal1 mmwh0 fjsj0 majc0 mjsw0 mreb0 fgjd0 fjmg0 mroa0 mteb0 mjfc0 mrjr0
    fmml0 mrws1""".split()
)
SPEAKER_COUNTS = {"train": 462, "dev": 50, "test": 24}
UTTERANCE_COUNTS = {"train": 3696, "dev": 400, "test": 192}
SCORED_PHONE_COUNTS = {"dev": 15057, "test": 7215}

PHONES_61 = """aa ae ah ao aw ax ax-h axr ay b bcl ch d dcl dh dx eh el em en eng epi er ey f g gcl h# hh hv ih ix
    iy jh k kcl l m n ng nx ow oy p pau pcl q r s sh t tcl th uh uw ux v w y z zh""".split()
_TO_48 = {
    "ax-h": "ax", "axr": "er", "bcl": "vcl", "dcl": "vcl", "gcl": "vcl", "pcl": "cl", "tcl": "cl", "kcl": "cl",
    "em": "m", "eng": "ng", "h#": "sil", "pau": "sil", "hv": "hh", "nx": "n", "ux": "uw", "q": "",
}  # fmt: skip
_TO_39 = {
    "ao": "aa", "ax": "ah", "ix": "ih", "el": "l", "en": "n", "zh": "sh", "cl": "sil", "vcl": "sil", "epi": "sil",
}  # fmt: skip

FROM_61_TO_48: PhoneMap = {phone: _TO_48.get(phone, phone) for phone in PHONES_61}
# Folds either training set, so that a model of one can be scored against references of the other.
SCORING_MAP: PhoneMap = {phone: _TO_39.get(folded, folded) for phone, folded in FROM_61_TO_48.items()} | {
    phone: _TO_39.get(phone, phone) for phone in FROM_61_TO_48.values() if phone
}


def assign_speakers(speakers: Sequence[str], under_test: Collection[str]) -> dict[str, list[str]]:
    """The speakers of each set. `speakers` is in order of dialect and name.

    `under_test` are those in the corpus's TEST directory. They read the test sentences, so beside standard
    speakers they are never trained on.
    """
    sets = {
        "test": [speaker for speaker in speakers if speaker in CORE_TEST_SPEAKERS],
        "dev": [speaker for speaker in speakers if speaker in DEV_SPEAKERS],
    }
    unusable = under_test if sets["test"] or sets["dev"] else ()
    others = [speaker for speaker in speakers if speaker not in CORE_TEST_SPEAKERS | DEV_SPEAKERS]
    for name in sets:
        if not sets[name] and any(speaker not in unusable for speaker in others[:-2]):
            others, sets[name] = others[:-2], others[-2:]
    train = [speaker for speaker in others if speaker not in unusable]
    if not train or not sets["test"]:
        raise AsrkitError(
            f"these {len(speakers)} speakers do not make a training and a test set; "
            "give the directory that holds both TRAIN and TEST, or at least three training speakers"
        )
    return {name: members for name, members in {"train": train, **sets}.items() if members}
