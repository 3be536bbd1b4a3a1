"""`prep timit`, on made-up corpora in each layout and on the real sample."""

import io
import itertools
import string

import numpy as np
import pytest
import soundfile

from asrkit.corpora import timit_protocol as protocol
from asrkit.corpora.timit import read_timit
from asrkit.formats.tables import read_transcripts
from asrkit.records import Interval
from asrkit.stages.align import words_over_phones

PHONES = ["h#", "q", "ax-h", "bcl", "b", "ao", "h#"]
THE_39 = "aa ae ah aw ay b ch d dh dx eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh sil t th uh uw v w y z"


def audio_bytes(file_format):
    file = io.BytesIO()
    soundfile.write(file, np.zeros(160), 16000, "PCM_16", format=file_format)
    return file.getvalue()


AUDIO = {name: audio_bytes(name) for name in ("NIST", "WAV", "FLAC")}


def write_speaker(directory, case=str.lower, audio=((".wav", "NIST"),), sentences=("sa1", "sx1"), phones=PHONES):
    directory.mkdir(parents=True, exist_ok=True)
    for sentence in sentences:
        labels = "".join(f"{16 * index} {16 * index + 16} {phone}\n" for index, phone in enumerate(phones))
        (directory / case(f"{sentence}.phn")).write_text(labels)
        (directory / case(f"{sentence}.wrd")).write_text("16 48 a\n48 96 bore\n")
        for suffix, file_format in audio:
            (directory / f"{case(sentence)}{suffix}").write_bytes(AUDIO[file_format])


def speakers_of(corpus):
    return {name: sorted({item.speaker for item in members}) for name, members in corpus.sets.items()}


def test_the_protocols_tables():
    assert (len(protocol.CORE_TEST_SPEAKERS), len(protocol.DEV_SPEAKERS - protocol.CORE_TEST_SPEAKERS)) == (24, 50)
    assert len(set(protocol.PHONES_61)) == 61
    assert len(set(protocol.FROM_61_TO_48.values()) - {""}) == 48
    assert sorted(set(protocol.SCORING_MAP.values()) - {""}) == THE_39.split()
    assert [phone for phone, folded in protocol.SCORING_MAP.items() if not folded] == ["q"]


@pytest.mark.parametrize(
    ("layout", "case", "audio"),
    [
        ("timit/train/{dialect}/{name}", str.upper, [(".WAV", "NIST")]),
        ("train/{dialect}/{name}", str.lower, [(".wav", "NIST")]),
        ("data/train/{dialect}/{name}", str.upper, [(".WAV", "NIST"), (".WAV.wav", "WAV")]),
        ("train/{dialect}/{name}", str.lower, [(".flac", "FLAC")]),
        ("{dialect}-{name}", str.lower, [(".wav", "WAV"), (".sph", "NIST")]),
    ],
)
def test_every_layout_gives_the_same_tables(cli, tmp_path, layout, case, audio):
    for dialect, name in zip("11223", ["mzzz0", "mzzz1", "fccc0", "mbbb0", "faaa0"], strict=True):
        write_speaker(tmp_path / "corpus" / case(layout.format(dialect=f"dr{dialect}", name=name)), case, audio)
    cli("prep", "timit", tmp_path / "corpus", tmp_path / "exp")
    data = tmp_path / "exp" / "data"
    assert (data / "test/text").read_text() == "faaa0_sx1 a bore\nmbbb0_sx1 a bore\n"
    assert (data / "dev/spk2utt").read_text() == "fccc0 fccc0_sx1\nmzzz1 mzzz1_sx1\n"
    assert (data / "train/phones").read_text() == "mzzz0_sx1 sil ax vcl b ao sil\n"
    assert (data / "train/utt2dur").read_text() == "mzzz0_sx1 0.01\n"
    assert (data / "train/words.ctm").read_text().splitlines()[1] == "mzzz0_sx1 1 0.0030000 0.0030000 bore"

    cli("prep", "timit", tmp_path / "corpus", tmp_path / "exp", "--phones", "61")
    assert read_transcripts(data / "train/phones") == {"mzzz0_sx1": PHONES}


@pytest.mark.parametrize(
    ("in_test_directory", "expected"),
    [
        (["mdab0", "faks0", "mxxx0"], {"train": ["maaa0", "mbbb0", "mccc0"], "test": ["mdab0"], "dev": ["faks0"]}),
        (["mdab0"], {"train": ["maaa0"], "test": ["mdab0"], "dev": ["mbbb0", "mccc0"]}),
        (["faks0"], {"train": ["maaa0"], "test": ["mbbb0", "mccc0"], "dev": ["faks0"]}),
        ([], {"train": ["maaa0"], "test": ["mbbb0", "mccc0"]}),
    ],
)
def test_a_subset_keeps_standard_speakers_in_their_roles(tmp_path, in_test_directory, expected):
    for part, names in ("train", ["maaa0", "mbbb0", "mccc0"]), ("test", in_test_directory):
        for name in names:
            write_speaker(tmp_path / part / "dr1" / name)
    corpus = read_timit(tmp_path)
    assert speakers_of(corpus) == expected
    assert corpus.notes[0].startswith("Non-standard split")


def test_the_full_corpus_is_checked_and_carries_no_note(tmp_path):
    sentences = [f"sx{number}" for number in range(8)]
    made_up = (f"mq{a}{b}7" for a, b in itertools.product(string.ascii_lowercase, repeat=2))
    for part, count in ("train", 462), ("test", 94):
        for name in itertools.islice(made_up, count):
            write_speaker(tmp_path / part / "dr1" / name, sentences=sentences)
    for names, scored in (protocol.DEV_SPEAKERS, 15057), (protocol.CORE_TEST_SPEAKERS, 7215):
        for name in names:
            write_speaker(tmp_path / "test/dr1" / name, sentences=sentences)
        remainder = scored - 6 * (8 * len(names) - 1)
        write_speaker(tmp_path / "test/dr1" / name, sentences=["sx0"], phones=["q"] + ["aa"] * remainder)

    corpus = read_timit(tmp_path, 61)
    assert {name: len(members) for name, members in corpus.sets.items()} == {"train": 3696, "dev": 400, "test": 192}
    assert corpus.notes == []
    for path in tmp_path.glob("train/dr1/mqaa7/sx3.*"):
        path.unlink()
    write_speaker(tmp_path / "test/dr1/mdab0", sentences=["sx1"], phones=["aa"] * 7)
    too_few, too_many = read_timit(tmp_path).problems
    assert "train has 3695 utterances" in too_few
    assert "test has 7216 scored phones" in too_many


def test_all_damaged_labels_are_reported_together(cli, tmp_path):
    for name in "maaa0", "mbbb0", "mccc0":
        write_speaker(tmp_path / f"dr1-{name}")
    (tmp_path / "dr1-maaa0/sx1.phn").write_text("0 16 h#\n16 32 xx\n")
    (tmp_path / "dr1-mbbb0/sx1.wrd").write_text("0 word\n")
    (tmp_path / "dr1-mccc0/sx1.wav").unlink()
    error = cli("prep", "timit", tmp_path, tmp_path / "exp", status=1).err
    assert all(part in error for part in ("sx1.phn, line 2: xx is not", "sx1.wrd, line 1", "sx1 has no audio"))
    assert not (tmp_path / "exp").exists()


def test_a_phone_that_two_words_share_goes_to_one():
    phones = [Interval(phone, index, index + 1) for index, phone in enumerate(["sil", "d", "jh", "er", "ih", "sil"])]
    words = [Interval("had", 1, 3), Interval("your", 2, 5), Interval("a", 4, 5)]
    assert words_over_phones(words, phones) == [("had", 1, 2), ("your", 3, 3), ("a", 4, 4)]


def test_the_real_sample(real_data):
    corpus = read_timit(real_data("timit-sample") or pytest.skip("needs the TIMIT sample"))
    speakers = speakers_of(corpus)
    assert (speakers["test"], speakers["dev"]) == (["fbcg1", "mbcg0"], ["madd0", "mbma1"])
    assert [len(corpus.sets[name]) for name in ("train", "dev", "test")] == [64, 16, 16]
