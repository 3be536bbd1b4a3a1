"""The files that results are written to: ELAN's, and what any text or id does to each format."""

import html
import io
import json
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from tones import RATE, SYMBOL_SECONDS, speak, write_recording

from asrkit.corpora.tiers import read_elan
from asrkit.errors import AsrkitError
from asrkit.formats.ctm import read_ctm, write_ctm
from asrkit.formats.eaf_writing import eaf_text
from asrkit.formats.file_names import file_stems
from asrkit.formats.subtitles import srt_text, vtt_text
from asrkit.formats.textgrid import read_textgrid_tiers, write_textgrid
from asrkit.records import Interval
from asrkit.report.drawing import new_figure, shown, styled
from asrkit.stages.export_eaf import export_eaf

MARKUP = ["<b>", "&amp;", "-->", "]]>", "{\\an8}", '"', "$\\frac$", "item", "[1]:", ";;", "!", "=", "1", "t͡ʃ", "漢😀"]
words = st.lists(st.sampled_from(MARKUP), min_size=1, max_size=3).map("".join)
HOSTILE_IDS = ["../../x", "/abs", "a/b", "a%2Fb", "a\\b", "..", "x" * 300, "x" * 301, "é" * 200, "Case", "case"]


@st.composite
def timed_words(draw):
    """In order, in whole milliseconds."""
    intervals, end = [], 0
    for word, pause, length in draw(st.lists(st.tuples(words, st.integers(0, 1500), st.integers(1, 900)), max_size=20)):
        start, end = end + pause, end + pause + length
        intervals.append(Interval(word, start / 1000, end / 1000))
    return intervals


any_intervals = st.lists(
    st.builds(
        lambda word, start, length: Interval(word, start, start + length), words, st.floats(0, 3), st.floats(0, 1)
    ),
    max_size=10,
)


def eaf_tiers(content):
    """Each tier's text and times, having checked what ELAN requires of a file."""
    root = ElementTree.fromstring(content)
    assert re.fullmatch("HEADER TIME_ORDER (TIER )*LINGUISTIC_TYPE", " ".join(child.tag for child in root))
    times = {slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) / 1000 for slot in root.find("TIME_ORDER")}
    assert list(times.values()) == sorted(times.values())
    keys = [element.get("ANNOTATION_ID") for element in root.iter("ALIGNABLE_ANNOTATION")]
    assert len(set(keys)) == len(keys) == int(root.findtext("HEADER/PROPERTY"))
    tiers = {}
    for tier in root.iter("TIER"):
        assert tier.get("TIER_ID") not in tiers
        rows = tiers[tier.get("TIER_ID")] = [
            (item.findtext("ANNOTATION_VALUE"), times[item.get("TIME_SLOT_REF1")], times[item.get("TIME_SLOT_REF2")])
            for item in tier.iter("ALIGNABLE_ANNOTATION")
        ]
        assert all(start < end for _, start, end in rows)
        assert all(one[2] <= other[1] for one, other in pairwise(rows))
    return tiers


def linked_audio(path):
    link = ElementTree.parse(path).find("HEADER/MEDIA_DESCRIPTOR")
    absolute = Path(link.get("MEDIA_URL").removeprefix("file://"))
    assert (path.parent / link.get("RELATIVE_MEDIA_URL")).resolve() == absolute
    return absolute


@given(timed_words(), words)
def test_eaf_keeps_any_words_and_speakers(intervals, speaker):
    content = eaf_text({speaker: {"words": intervals}}, None)
    assert eaf_tiers(content) == {f"words@{speaker}": [interval[:3] for interval in intervals]}
    assert ElementTree.fromstring(content).find("TIER").get("PARTICIPANT") == speaker


@given(any_intervals)
def test_overlapping_and_empty_intervals_are_all_kept_near_their_times(tmp_path_factory, intervals):
    write_textgrid(path := tmp_path_factory.mktemp("grid") / "a", {"words": intervals}, 0.0, 1.0)
    for tiers in (
        eaf_tiers(eaf_text({"": {"words": intervals}}, None)).values(),
        [tier.annotations for tier in read_textgrid_tiers(path)],
    ):
        found = [row[:3] for rows in tiers for row in rows]
        assert sorted(row[0] for row in found) == sorted(interval.label for interval in intervals)
        for label, start, end, _ in intervals:
            assert any(row[0] == label and abs(row[1] - start) + abs(row[2] - end) < 0.025 for row in found)


def test_what_xml_cannot_hold_is_spelt_out():
    content = eaf_text({"a\x01": {"text": [Interval("b\x00\udce9\uffff", 0, 1)]}}, Path("caf\udce9.wav"))
    assert eaf_tiers(content.encode()) == {r"text@a\x01": [(r"b\x00\udce9\uffff", 0, 1)]}


def test_labels_stay_text_in_plots():
    with styled():
        figure, svg = new_figure(1), io.BytesIO()
        figure.text(0, 0, shown("$\\frac$<b>\uffff"))
        figure.savefig(svg, format="svg")
    assert r"$\frac$<b>\uffff" in ElementTree.fromstring(svg.getvalue()).itertext()


@pytest.mark.skipif(not shutil.which("praat"), reason="needs praat")
def test_praat_reads_any_label_and_overlap(tmp_path):
    intervals = [Interval(" ".join(MARKUP), 0, 1), Interval("inside", 0.25, 0.5), Interval("instant", 2, 2)]
    write_textgrid(tmp_path / "a.TextGrid", {"words": intervals}, 10.0, 2.0)
    (tmp_path / "list.praat").write_text('Read from file: "a.TextGrid"\nList: "no", 3, "yes", "no"\n')
    listed = subprocess.run(["praat", "--run", "--utf8", tmp_path / "list.praat"], capture_output=True, check=True)
    assert [line.split("\t") for line in listed.stdout.decode().splitlines()[1:] if line] == [
        ["10.000", "words", " ".join(MARKUP), "11.000"],
        ["10.250", "words (2)", "inside", "10.500"],
        ["12.000", "words", "instant", "12.001"],
    ]


@given(timed_words())
def test_textgrid_and_ctm_keep_any_words(tmp_path_factory, intervals):
    directory, expected = tmp_path_factory.mktemp("any"), [interval[:3] for interval in intervals]
    write_textgrid(directory / "grid", {"words": intervals}, 0.0, 60.0)
    assert [row[:3] for row in read_textgrid_tiers(directory / "grid")[0].annotations] == expected
    write_ctm(directory / "ctm", {"a": intervals})
    assert [(*row[:2], round(row.end, 3)) for row in read_ctm(directory / "ctm").get("a", [])] == expected


@given(timed_words())
def test_subtitles_hold_every_word_in_its_cue_and_no_markup(intervals):
    clock = r"(\d\d):(\d\d):(\d\d[,.]\d{3})"
    plain = str.maketrans("‹›❴❵", "<>{}")
    forms = [
        (srt_text, rf"\d+\n{clock} --> {clock}\n([^<>{{}}]+)", lambda text: text.translate(plain)),
        (vtt_text, rf"{clock} --> {clock}\n([^<>]+)", html.unescape),
    ]
    for write, cue, unescape in forms:
        waiting, last_end = intervals[::-1], 0
        for block in write(intervals, 60.0).removeprefix("WEBVTT\n\n").split("\n\n")[:-1]:
            *times, text = re.fullmatch(cue, block).groups()
            start, end = np.reshape([float(part.replace(",", ".")) for part in times], (2, 3)) @ [3600, 60, 1]
            assert last_end <= start < end
            for word in unescape(text).split():
                assert word == (interval := waiting.pop()).label
                assert start <= interval.start < interval.end <= end
            last_end = end
        assert not waiting


def test_ctm_as_others_write_it_and_all_of_its_faults(tmp_path):
    (tmp_path / "ctm").write_text(";; a comment\r\na\tA\t1,5\t0,5\ttwo\tNA\r\n\r\na 1 0.5 1 one 0.9 lex ana")
    assert read_ctm(tmp_path / "ctm") == {"a": [Interval("one", 0.5, 1.5, 0.9), Interval("two", 1.5, 2)]}
    (tmp_path / "ctm").write_text("a 1 0 one\na 1 0 1 fine\na 1 inf 1 two\na 1 2 -1 three\n")
    with pytest.raises(AsrkitError, match=r"(?s)line 1: expected.*line 3: a time.*line 4: the duration"):
        read_ctm(tmp_path / "ctm")


@given(st.sets(st.sampled_from(HOSTILE_IDS) | st.text("aAéÉß/\\.%+:*\0", min_size=1, max_size=4)))
def test_any_ids_get_plain_names_of_their_own(ids):
    stems = file_stems(ids).values()
    assert len({stem.casefold() for stem in stems}) == len(ids)
    assert all(re.fullmatch(r"[^./\\:*\0][^/\\:*\0]*", stem) and len(stem.encode()) < 240 for stem in stems)


def test_no_id_leads_out_of_its_directory_or_takes_anothers_file(cli, trained, tmp_path):
    write_recording(tmp_path / "kaldi/a.wav", "ab")
    for name, value in ("wav.scp", "a.wav"), ("text", "ab"):
        (tmp_path / "kaldi" / name).write_text("".join(f"{key} {value}\n" for key in HOSTILE_IDS), encoding="utf-8")
    cli("prep", "kaldi", tmp_path / "kaldi", trained, "--set", "odd")
    cli("align", trained, "--set", "odd", "--plain")
    export_eaf(trained, tmp_path / "deep/er/out", "odd", None, False, False)
    for suffix, directory in ("TextGrid", trained / "align/default/odd/textgrids"), ("eaf", tmp_path / "deep/er/out"):
        written = list(tmp_path.rglob(f"*.{suffix}"))
        assert {path.parent for path in written} == {directory}
        assert len({path.name.casefold() for path in written}) == len(HOSTILE_IDS)


TURNS = {"Ana": [(1.0, "ab béa"), (5.0, "é ba")], "Ben": [(3.0, "ba ab")]}


@pytest.fixture
def conversation(cli, trained, tmp_path):
    """The set `talk`, from an ELAN file of one recording with two speakers."""
    samples, tiers = np.random.default_rng(0).normal(0, 0.003, 7 * RATE), {}
    for speaker, turns in TURNS.items():
        for start, text in turns:
            samples[round(start * RATE) :][: len(speak(text))] = speak(text)
        tiers[speaker] = {"tx": [Interval(text, start, start + len(speak(text)) / RATE) for start, text in turns]}
    (source := tmp_path / "field").mkdir()
    soundfile.write(source / "day 1.wav", samples, RATE)
    (source / "day 1.eaf").write_text(eaf_text(tiers, None), encoding="utf-8")
    cli("prep", "elan", source, trained, "--set", "talk")
    return trained


@pytest.mark.parametrize("stage", ["decode", "align"])
def test_a_set_goes_back_on_its_recordings_clock(cli, conversation, tmp_path, stage):
    with pytest.raises(AsrkitError, match=f"run `asrkit {stage}`"):
        export_eaf(conversation, tmp_path / "out", "talk", None, stage == "align", False)
    cli(stage, conversation, "--set", "talk", *["--plain"] * (stage == "align"))
    export_eaf(conversation, tmp_path / "out", "talk", None, False, False)
    (path,) = (tmp_path / "out").iterdir()
    assert linked_audio(path) == tmp_path / "field/day 1.wav"
    tiers = eaf_tiers(path.read_bytes())
    assert list(tiers) == [
        f"{kind}@{who}" for who in TURNS for kind in ["text", "words", "phones"][: 2 + (stage == "align")]
    ]
    for speaker, turns in TURNS.items():
        assert [(start, text) for text, start, _ in tiers[f"text@{speaker}"]] == turns
        starts = [start + SYMBOL_SECONDS * (1 + w.start()) for start, text in turns for w in re.finditer(r"\S+", text)]
        assert [start for _, start, _ in tiers[f"words@{speaker}"]] == pytest.approx(starts, abs=SYMBOL_SECONDS)
    again, first = (read_elan(*given).sets["all"] for given in [(path, ["text@*"]), (tmp_path / "field",)])
    assert [(u.id, u.audio, u.segment, u.words) for u in again] == [(u.id, u.audio, u.segment, u.words) for u in first]


def test_no_elan_file_is_lost(cli, conversation, tmp_path):
    audio, output = tmp_path / "field/day 1.wav", tmp_path / "out"
    cli("decode", conversation, "--set", "talk")
    for _ in range(2):
        export_eaf(conversation, output, "talk", None, False, False)
    (path,) = output.iterdir()
    path.write_bytes(corrected := path.read_bytes().replace(b">ba<", b">bah<"))
    export_eaf(conversation, output, "talk", None, False, False)
    assert (output / "day_1.eaf.~1~").read_bytes() == corrected

    for own in path, output / "day 1.eaf":
        own.write_text("months of work")
    with pytest.raises(AsrkitError, match="was not written by asrkit"):
        export_eaf(conversation, output, "talk", None, False, False)
    (tmp_path / "a.txt").write_text("ab")
    for command in [
        ("transcribe", audio, "--format", "eaf", "-o", output),
        ("align", "--audio", audio, "--text", tmp_path / "a.txt", "-o", path),
    ]:
        assert "was not written by asrkit" in cli(*command, "--model", conversation, status=1).err
    assert path.read_text() == (output / "day 1.eaf").read_text() == "months of work"
    export_eaf(conversation, output, "talk", None, False, True)
    assert "text@Ana" in eaf_tiers(path.read_bytes())


def test_one_channel_is_transcribed_and_aligned_into_eaf(cli, trained_once, tmp_path):
    audio = tmp_path / f"{'x' * 251}.wav"
    soundfile.write(audio, np.stack([speak("ab béa"), speak("é ba é")], axis=1), RATE)
    model = "--model", trained_once
    assert cli("transcribe", audio, *model, "--channel", 1).out == "ab béa\n"
    assert "no channel 3" in cli("transcribe", audio, *model, "--channel", 3, status=1).err
    cli("transcribe", audio, *model, "--channel", 2, "--format", "eaf", "-o", tmp_path / "out")
    (transcribed,) = (tmp_path / "out").iterdir()

    (tmp_path / "a.txt").write_text("é ba é", encoding="cp1252")
    align = "align", *model, "--audio", audio, "--text", tmp_path / "a.txt", "--channel", 2
    assert "--encoding" in cli(*align, status=1).err
    cli(*align, "--encoding", "cp1252", "-o", tmp_path / "a.eaf", "-o", tmp_path / "a.json")
    for path in transcribed, tmp_path / "a.eaf":
        tiers = eaf_tiers(path.read_bytes())
        assert linked_audio(path) == audio
        assert [row[0] for row in tiers["text"] + tiers["words"]] == ["é ba é", "é", "ba", "é"]
    aligned = json.loads((tmp_path / "a.json").read_text("utf-8"))
    assert tiers["phones"] == [(row["phone"], row["start"], row["end"]) for row in aligned["phones"]]
    cli("align", trained_once, "--channel", 1, status=2)
