"""Train, dev and test from a corpus that has no sets of its own."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tones import write_recording, write_tone_corpus

from asrkit.corpora.splits import lasting_split
from asrkit.formats.tables import read_table
from asrkit.records import Segment, Utterance


def corpus(speakers, recordings=2, utterances=2):
    return [
        Utterance(f"{speaker}-{take}-{n}", speaker, Path("a.wav"), ["a"], Segment(f"{speaker}-{take}", n, n + 1))
        for speaker in speakers
        for take in range(recordings)
        for n in range(utterances)
    ]


def set_of(sets):
    return {item.id: name for name, members in sets.items() for item in members}


def stored(exp):
    return {key: path.parent.name for path in exp.glob("data/*/text") for key in read_table(path)}


names = st.lists(st.text("abcxyz01", min_size=1, max_size=4), min_size=2, max_size=30, unique=True)


@given(names, st.sampled_from(["speaker", "recording", "utterance"]))
def test_no_group_is_parted_and_train_keeps_half(speakers, grouping):
    sets, _ = lasting_split(utterances := corpus(speakers), grouping, {}, {})
    attribute = "id" if grouping == "utterance" else grouping
    groups = {name: {getattr(item, attribute) for item in members} for name, members in sets.items()}
    count = len({getattr(item, attribute) for item in utterances})
    assert sorted(set_of(sets)) == sorted(item.id for item in utterances)
    assert sum(map(len, groups.values())) == count
    assert list(sets) == (["train", "dev", "test"] if count > 2 else ["train", "test"])
    assert len(groups["train"]) >= count // 3


@given(names, names)
def test_nothing_moves_as_speakers_are_added(first, more):
    before = set_of(lasting_split(corpus(first), None, {}, {})[0])
    after = set_of(lasting_split(corpus(dict.fromkeys(first + more), recordings=3), None, {}, before)[0])
    assert before.items() <= after.items()


@given(names, st.sampled_from([["train"], ["train", "dev"]]))
def test_a_split_that_was_stored_in_part_is_finished_alike(speakers, written):
    whole = set_of(lasting_split(corpus(speakers), "speaker", {}, {})[0])
    part = {key: name for key, name in whole.items() if name in written}
    assert set_of(lasting_split(corpus(speakers), "speaker", {}, part)[0]) == whole


def test_a_large_corpus_keeps_its_split_even_in_a_new_experiment():
    small, large = (set_of(lasting_split(corpus(map(str, range(n))), None, {}, {})[0]) for n in (100, 1000))
    assert small.items() <= large.items()
    assert list(large.values()).count("test") / len(large) == pytest.approx(0.1, abs=0.03)


def test_an_experiment_keeps_its_split_until_another_is_asked_for(cli, tmp_path):
    source, exp = write_tone_corpus(tmp_path / "in", speakers=2, recordings=4), tmp_path / "exp"
    cli("prep", "folder", source, exp)
    before = stored(exp)
    write_tone_corpus(source, speakers=6, recordings=4)
    assert "by recording" in cli("prep", "folder", source, exp).err
    assert before.items() < stored(exp).items()
    result = cli("prep", "folder", source, exp, "--split-by", "speaker", "--json")
    assert "shared_speakers" not in result["against_train"]["test"]
    assert cli("prep", "folder", source, exp, "--json")["skipped"]


def test_two_speakers_can_be_train_and_test(cli, tmp_path):
    source, exp = write_tone_corpus(tmp_path / "in", speakers=2, recordings=3), tmp_path / "exp"
    sets = cli("prep", "folder", source, exp, "--split-by", "speaker", "--json")["sets"]
    assert {name: (found["speakers"], found["utterances"]) for name, found in sets.items()} == {
        "train": (1, 3),
        "test": (1, 3),
    }
    alone = write_tone_corpus(tmp_path / "one", speakers=2, recordings=3) / "s0"
    write_recording(alone / "more.wav", "ab")
    assert (
        "nothing for --split-by"
        in cli("prep", "folder", alone, exp, "--set", "x", "--split-by", "speaker", status=1).err
    )


def test_lists_name_speakers_utterances_or_files(cli, tmp_path):
    source, exp = write_tone_corpus(tmp_path / "in", speakers=3, recordings=3), tmp_path / "exp"
    (test := tmp_path / "test.txt").write_text("s2\r\n\r\ns1-0 and the rest of a Kaldi table\r\n", encoding="utf-8-sig")
    (dev := tmp_path / "dev.txt").write_text("s0\\1.wav\n")
    cli("prep", "folder", source, exp, "--test-list", test, "--dev-list", dev)
    held_out = {key: name for key, name in stored(exp).items() if name != "train"}
    assert held_out == {"s0-1": "dev"} | dict.fromkeys(["s1-0", "s2-0", "s2-1", "s2-2"], "test")
    dev.write_text("s9\ns2-1\n")
    error = cli("prep", "folder", source, exp, "--test-list", test, "--dev-list", dev, status=1).err
    assert "dev.txt, line 1: the corpus has no utterance, recording or speaker s9" in error
    assert "test.txt, line 1: s2 is also listed for dev" in error
