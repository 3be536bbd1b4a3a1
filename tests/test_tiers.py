"""Corpora in Praat's and ELAN's files, which are written here in those programs' own layouts."""

import shutil
import subprocess
import unicodedata
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrkit.corpora.tiers import read_elan, read_textgrids
from asrkit.errors import AsrkitError
from asrkit.formats.eaf import read_eaf
from asrkit.formats.lines import text_encoding
from asrkit.formats.textgrid import read_textgrid_tiers

IPA = "t͡ʃʼa˥˩ ma55 |ʰõ 'ab"
LONG = f'''File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 4
tiers? <exists>
size = 2
item []:
    item [1]:
        class = "TextTier"
        name = "tones"
        xmin = 0
        xmax = 4
        points: size = 1
        points [1]:
            number = 0.7
            mark = "H*"
    item [2]:
        class = "IntervalTier"
        name = "transcription"
        xmin = 0
        xmax = 4
        intervals: size = 4
        intervals [1]:
            xmin = 0
            xmax = 5e-01
            text = ""
        intervals [2]:
            xmin = 5e-01
            xmax = 1.25
            text = "{IPA}"
        intervals [3]:
            xmin = 1.25
            xmax = 2
            text = " "
        intervals [4]:
            xmin = 2
            xmax = 4
            text = "say ""IntervalTier""
item [3]: xmin = 9 ! so"
'''
SHORT = f'''File type = "ooTextFile short"
"TextGrid"

0 4 <exists> 1 ! 7 "comments" do not count
"IntervalTier" "transcription" 0 4 2
0.5 1.25 "{IPA}"
2 4 "say ""IntervalTier""
item [3]: xmin = 9 ! so"'''

INTERLINEAR = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="" DATE="2020-01-01T00:00:00+01:00" FORMAT="3.0" VERSION="3.0">
<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds"/>
<TIME_ORDER>
  <TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="ts2" TIME_VALUE="1400"/>
  <TIME_SLOT TIME_SLOT_ID="ts3"/><TIME_SLOT TIME_SLOT_ID="ts4" TIME_VALUE="3000"/>
  <TIME_SLOT TIME_SLOT_ID="ts5" TIME_VALUE="2500"/><TIME_SLOT TIME_SLOT_ID="ts6" TIME_VALUE="4000"/>
</TIME_ORDER>
<TIER LINGUISTIC_TYPE_REF="association" PARENT_REF="ref@A" TIER_ID="tx@A">
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a3" ANNOTATION_REF="a1">
    <ANNOTATION_VALUE>nika &lt;laughs&gt; &amp;
tomu</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER LINGUISTIC_TYPE_REF="top" PARTICIPANT="Ana María" TIER_ID="ref@A">
  <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts4">
    <ANNOTATION_VALUE>story.001</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
<TIER LINGUISTIC_TYPE_REF="top" TIER_ID="ref@B">
  <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a2" TIME_SLOT_REF1="ts5" TIME_SLOT_REF2="ts6">
    <ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
<TIER LINGUISTIC_TYPE_REF="association" PARENT_REF="ref@B" TIER_ID="tx@B">
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a4" ANNOTATION_REF="a2">
    <ANNOTATION_VALUE>ee</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER LINGUISTIC_TYPE_REF="subdivision" PARENT_REF="tx@A" TIER_ID="wd@A">
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a5" ANNOTATION_REF="a3" PREVIOUS_ANNOTATION="a6">
    <ANNOTATION_VALUE>tomu</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a6" ANNOTATION_REF="a3">
    <ANNOTATION_VALUE>nika</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER LINGUISTIC_TYPE_REF="subdivision" PARENT_REF="wd@A" TIER_ID="mb@A">
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a7" ANNOTATION_REF="a5">
    <ANNOTATION_VALUE>tomu</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a8" ANNOTATION_REF="a6">
    <ANNOTATION_VALUE>ni-</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
  <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a9" ANNOTATION_REF="a6" PREVIOUS_ANNOTATION="a8">
    <ANNOTATION_VALUE>ka</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER LINGUISTIC_TYPE_REF="time-subdivision" PARENT_REF="ref@A" TIER_ID="timed@A">
  <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a10" TIME_SLOT_REF1="ts3" TIME_SLOT_REF2="ts4">
    <ANNOTATION_VALUE>three</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
  <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a11" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
    <ANNOTATION_VALUE>one</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
  <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a12" TIME_SLOT_REF1="ts2" TIME_SLOT_REF2="ts3">
    <ANNOTATION_VALUE>two</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
</ANNOTATION_DOCUMENT>
"""
HELLO = [(1, 2, "hello")]


def write(path, content="", encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(encoding))
    return path


def grid(*tiers):
    """In the short form, from pairs of a name and its rows."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 99, "<exists>", len(tiers)]
    for name, rows in tiers:
        lines += ['"IntervalTier"', f'"{name}"', 0, 99, len(rows)]
        lines += [value for start, end, text in rows for value in (start, end, '"' + text.replace('"', '""') + '"')]
    return "".join(f"{line}\n" for line in lines)


def eaf(rows=HELLO, media=()):
    slots = (
        f'<TIME_SLOT TIME_SLOT_ID="t{number}.{side}" TIME_VALUE="{round(1000 * row[side])}"/>'
        for number, row in enumerate(rows)
        for side in (0, 1)
    )
    annotations = (
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{number}" TIME_SLOT_REF1="t{number}.0" TIME_SLOT_REF2='
        f'"t{number}.1"><ANNOTATION_VALUE>{escape(row[2])}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>'
        for number, row in enumerate(rows)
    )
    header = "".join(f"<MEDIA_DESCRIPTOR {attributes}/>" for attributes in media)
    return (
        f"<ANNOTATION_DOCUMENT><HEADER>{header}</HEADER><TIME_ORDER>{''.join(slots)}</TIME_ORDER>"
        f'<TIER TIER_ID="default">{"".join(annotations)}</TIER></ANNOTATION_DOCUMENT>'
    )


def rows(corpus):
    assert not corpus.problems
    return sorted((u.speaker, *u.segment[1:], " ".join(u.words)) for u in corpus.sets["all"] if not u.fault)


def faults(corpus):
    return [utterance.fault for utterance in corpus.sets["all"] if utterance.fault]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (LONG, "utf-8"),
        (SHORT, "utf-8-sig"),
        ("\ufeff" + LONG, "utf-16-be"),
        (LONG.replace("\n", "\r\n"), "utf-16"),
        (LONG.replace(" = ", "=").replace("xmin=9", "xmin = 9").replace("1.25", "1,25"), "utf-8"),
        (unicodedata.normalize("NFD", SHORT), "utf-8"),
    ],
    ids=["long", "short", "big-endian", "windows", "terse", "decomposed"],
)
def test_every_form_of_textgrid_gives_the_text_as_written(tmp_path, text, encoding):
    path, audio = write(tmp_path / "my story.TextGrid", text, encoding), write(tmp_path / "my story.flac")
    corpus = read_textgrids(tmp_path)
    assert corpus == read_textgrids(path)
    assert rows(corpus) == [
        ("my_story", 0.5, 1.25, IPA),
        ("my_story", 2, 4, 'say "IntervalTier" item [3]: xmin = 9 ! so'),
    ]
    assert [(u.id, u.audio) for u in corpus.sets["all"]] == [("my_story-00000500", audio), ("my_story-00002000", audio)]


def test_a_textgrid_in_latin_1_needs_its_encoding_named(tmp_path):
    write(tmp_path / "a.TextGrid", grid(("text", [(1, 2, "café")])), "latin-1")
    assert "line 15" in read_textgrids(tmp_path).problems[0]
    with text_encoding("latin-1"):
        assert rows(read_textgrids(tmp_path)) == [("a", 1, 2, "café")]


@pytest.mark.skipif(not shutil.which("praat"), reason="needs praat")
def test_what_praat_itself_saves(tmp_path):
    script = f'''Create TextGrid: 0, 3, "Ana bell Ben", "bell"
        Insert boundary: 1, 0.00005
        Insert boundary: 1, 2
        Set interval text: 1, 2, "{IPA} ""so""" + newline$ + "on"
        Insert point: 2, 1, "ding"
        Insert boundary: 3, 1.5
        Set interval text: 3, 2, "yes"
        Save as text file: "long.TextGrid"
        Save as short text file: "short.TextGrid"
        Save as binary file: "binary.TextGrid"'''
    subprocess.run(["praat", "--run", write(tmp_path / "make.praat", script)], check=True)
    for form in "long", "short":
        found = rows(read_textgrids(tmp_path / f"{form}.TextGrid", ["*"]))
        assert found == [("Ana", 0.00005, 2, f'{IPA} "so" on'), ("Ben", 1.5, 3, "yes")]
    assert "Save as text file" in read_textgrids(tmp_path / "binary.TextGrid").problems[0]


def test_every_broken_textgrid_is_named_with_its_line(tmp_path):
    broken = {
        "line 35: the file ends": LONG[: LONG.index("        intervals [4]")],
        "line 39: the file ends": LONG[:-3],
        "line 37: expected the end": LONG.replace("size = 4", "size = 3"),
        "line 31: expected a time": LONG.replace(IPA, 'a "b" c'),
        "line 30: expected a time": LONG.replace("xmax = 1.25", "xmax = --undefined--"),
        "line 1: this is not": "hello",
    }
    for number, content in enumerate(broken.values()):
        write(tmp_path / f"{number}.TextGrid", content)
    write(tmp_path / "good.TextGrid", LONG)
    corpus = read_textgrids(tmp_path)
    assert len(corpus.sets["all"]) == 2
    for number, (message, problem) in enumerate(zip(broken, corpus.problems, strict=True)):
        assert f"{number}.TextGrid, {message}" in problem


def test_bad_times_fault_only_their_own_utterances(tmp_path):
    write(tmp_path / "a.TextGrid", grid(("Ana", [(-1, 1, "a"), (2, 2, "b"), (4, 3, "c"), (5, 6, "d"), (5, 7, "e")])))
    corpus = read_textgrids(tmp_path)
    assert rows(corpus) == [("Ana", 5, 6, "d")]
    expected = [
        "15, tier 'Ana': it starts 1 s before",
        "18, tier 'Ana': it runs",
        "21,",
        "27, tier 'Ana': it would have",
    ]
    assert all(f"a.TextGrid, line {part}" in fault for part, fault in zip(expected, faults(corpus), strict=True))
    assert len({utterance.id for utterance in corpus.sets["all"]}) == 5


def test_a_doubtful_choice_lists_the_tiers(tmp_path):
    write(tmp_path / "a.TextGrid", grid(("Abui", [(1, 2, "kaai"), (3, 4, "di")]), ("English", [(1, 2, "dog")])))
    write(tmp_path / "b.TextGrid", LONG)
    for chosen in [], ["abui"], ["tones"], ["Abui", "tx@*"]:
        corpus = read_textgrids(tmp_path, chosen)
        assert not corpus.sets["all"]
        assert "'Abui': 2 annotations in 1 files, such as 'kaai'" in corpus.problems[0]
        assert "'tones': 1 points" in corpus.problems[0]
    assert read_textgrids(tmp_path, ["Abui"]).left_out == {
        ".TextGrid files with no text in the chosen tiers": ["b.TextGrid"]
    }


def test_tiers_that_differ_only_in_their_speaker_need_no_choice(tmp_path):
    write(tmp_path / "a.TextGrid", grid(("tx@A", HELLO), ("tx@B", [(1.5, 3, "hi")]), ("notes", [(1, 2, "")])))
    assert rows(read_textgrids(tmp_path)) == [("A", 1, 2, "hello"), ("B", 1.5, 3, "hi")]


@pytest.mark.parametrize(
    ("tier", "path", "speaker"),
    [
        ("Ana María", "x", "Ana_María"),
        ("tx@Ana", "x", "Ana"),
        ("Ana - words", "x", "Ana"),
        ("T", "x", "T"),
        ("Ruth [IPA]", "x", "Ruth"),
        ("Transcription", "x", "x"),
        ("tx@unknown", "x", "x"),
        ("transcript2", "x", "x_2"),
        ("phonetic transcription", "ben/day1/x", "ben"),
    ],
)
def test_who_speaks(tmp_path, tier, path, speaker):
    write(tmp_path / f"{path}.TextGrid", grid((tier, HELLO))), write(tmp_path / f"{path}.wav")
    (utterance,) = read_textgrids(tmp_path, [tier]).sets["all"]
    assert utterance.speaker == speaker
    assert utterance.id.startswith(f"{speaker}-")


def test_a_tier_of_speakers(tmp_path):
    text = [(0, 2, "a"), (2, 3, "b"), (3.9, 5, "c"), (5.5, 6.5, "d"), (8, 9, "e")]
    write(tmp_path / "a.TextGrid", grid(("text", text), ("who", [(0, 4, "Ana M"), (4, 6, "Ben"), (6, 7, "Cy")])))
    corpus = read_textgrids(tmp_path, speaker_tier="who")
    assert rows(corpus) == [("Ana_M", 0, 2, "a"), ("Ana_M", 2, 3, "b"), ("Ben", 3.9, 5, "c")]
    assert ["no one speaker" in fault for fault in faults(corpus)] == [True, True]
    assert "--speaker-tier 'whom' matches no" in read_textgrids(tmp_path, ["text"], "whom").problems[0]


def test_the_same_speech_is_never_taken_twice(tmp_path):
    write(tmp_path / "a.TextGrid", grid(("text", HELLO), ("text", [(1.1, 2, "hola")])))
    for chosen in [], ["text"]:
        assert "tier 'text#2' both give what a says" in read_textgrids(tmp_path, chosen).problems[0]
    assert rows(read_textgrids(tmp_path, ["text#2"])) == [("a", 1.1, 2, "hola")]
    for name in "b.eaf", "b copy.eaf":
        write(tmp_path / name, eaf(media=['MEDIA_URL="b.wav"']))
    assert "move one of the files away" in read_elan(tmp_path).problems[0]


def test_ids_stay_as_data_is_added(tmp_path):
    def ids():
        return {u.id: (u.speaker, u.words) for u in read_textgrids(tmp_path, ["*"]).sets["all"]}

    write(tmp_path / "x/y/a.TextGrid", grid(("Ana", HELLO), ("text", HELLO))), write(tmp_path / "x/y/a.wav")
    before = ids()
    write(tmp_path / "x/y/a.TextGrid", grid(("Ben", HELLO), ("Ana", [(0, 1, "oh"), *HELLO]), ("text", HELLO)))
    write(tmp_path / "z/a.TextGrid", grid(("Ana", HELLO))), write(tmp_path / "z/a.wav")
    after = ids()
    assert (len(before), len(after)) == (2, 5)
    assert {key: after[key] for key in before} == before
    assert {speaker for speaker, _ in after.values()} == {"Ana", "Ben", "x"}


def test_audio_is_found_in_its_own_folder_but_never_borrowed(tmp_path):
    for name in "grids/a", "s1/b", "s2/b", "s2/c":
        write(tmp_path / f"{name}.TextGrid", grid(("text", HELLO)))
    for name in "sound/A.WAV", "sound/a.mp3", "sound/new.wav", "s2/b.wav", "s1/c.wav":
        write(tmp_path / name)
    corpus = read_textgrids(tmp_path)
    found = [(u.speaker, str(u.audio.relative_to(tmp_path))) for u in corpus.sets["all"]]
    assert found == [("sound-A", "sound/A.WAV"), ("s1", "s1/b.wav"), ("s2", "s2/b.wav"), ("s2", "s2/c.wav")]
    assert corpus.left_out == {"recordings that no .TextGrid file annotates": ["s1/c.wav", "sound/new.wav"]}


@pytest.mark.parametrize(
    ("tier", "expected"),
    [
        ("tx@*", [("Ana_María", 1, 3, "nika <laughs> & tomu"), ("B", 2.5, 4, "ee")]),
        ("wd@A", [("Ana_María", 1, 3, "nika tomu")]),
        ("mb@A", [("Ana_María", 1, 3, "ni- ka tomu")]),
        ("timed@A", [("Ana_María", 1, 1.4, "one"), ("Ana_María", 1.4, 3, "two three")]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_dependent_tiers_take_their_times_and_speakers_from_above(tmp_path, tier, expected, encoding):
    write(tmp_path / "a.eaf", INTERLINEAR.replace("UTF-8", encoding), encoding)
    assert rows(read_elan(tmp_path, [tier])) == expected


def test_an_annotation_that_is_not_yet_transcribed_is_named(tmp_path):
    write(tmp_path / "a.eaf", eaf([*HELLO, (3, 4, " \u200b")]))
    corpus = read_elan(tmp_path)
    assert (rows(corpus), corpus.left_out) == ([("a", 1, 2, "hello")], {"annotations with no text": ["a.eaf line 1"]})


@pytest.mark.parametrize(
    ("old", "new"),
    [(' TIME_VALUE="2500"', ""), ('REF2="ts6"', 'REF2="none"'), ('REF="a2"', 'REF="none"'), ('REF="a2"', 'REF="a4"')],
)
def test_an_annotation_with_no_times_is_a_fault(tmp_path, old, new):
    write(tmp_path / "a.eaf", INTERLINEAR.replace(old, new))
    corpus = read_elan(tmp_path, ["tx@*"])
    (fault,) = faults(corpus)
    assert "a.eaf, line 23, tier 'tx@B': neither it nor" in fault
    assert len(rows(corpus)) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("?>\n", '?>\n<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>', "line 2: a DOCTYPE"),
        ("?>\n", '?>\n<!DOCTYPE a [<!ENTITY b SYSTEM "other.txt">]>', "line 2: a DOCTYPE"),
        ("&amp;", "&", "line 11: the XML is broken"),
        ("</ANNOTATION_DOCUMENT>\n", "", "line 48: the XML is broken"),
        ("ANNOTATION_DOCUMENT", "html", "line 2: this is not an ELAN file"),
        ("milliseconds", "PAL-frames", "line 3: its times are in PAL-frames"),
        ('"1400"', '"1e999"', "line 5: TIME_VALUE is '1e999'"),
        ('ID="a2"', 'ID="a1"', "line 19: the ANNOTATION_ID 'a1' is used twice"),
    ],
)
def test_a_broken_elan_file_is_named_with_its_line(tmp_path, old, new, message):
    write(tmp_path / "a.eaf", INTERLINEAR.replace(old, new))
    (problem,) = read_elan(tmp_path, ["tx@*"]).problems
    assert f"a.eaf, {message}" in problem


@pytest.mark.parametrize(
    ("media", "files", "start"),
    [
        (['MEDIA_URL="file:///C:/Users/Me/My%20Caf%C3%A9.wav"'], ["in/My Cafe\u0301.wav", "in/a.wav"], 1),
        ([r'MEDIA_URL="file:///D:\field\100%25.WAV"'], ["in/100%25.wav"], 1),
        (['MEDIA_URL="file://ROOT/x.wav" RELATIVE_MEDIA_URL="../sound/x.wav"'], ["sound/x.wav", "x.wav"], 1),
        (['MEDIA_URL="file://ROOT/far/x.wav" RELATIVE_MEDIA_URL="./x.wav"'], ["far/x.wav"], 1),
        (['MEDIA_URL="https://example.invalid/ROOT/x.wav"'], ["in/x.wav", "x.wav"], 1),
        (['MEDIA_URL="file:///gone/x.wav"'], ["in/sound/x.wav"], 1),
        (['MEDIA_URL="file:///gone/x.wav" TIME_ORIGIN="250"'], ["in/a.flac", "in/sound/x.wav"], 1.25),
        (
            ['MEDIA_URL="v.mp4" TIME_ORIGIN="9000"', 'MEDIA_URL="x.wav" TIME_ORIGIN="500"'],
            ["in/x.wav", "in/v.mp4"],
            1.5,
        ),
        (['MEDIA_URL="v.mp4" TIME_ORIGIN="9000"', 'MEDIA_URL="x.wav"'], ["in/v.mp4"], 10),
        (['MEDIA_URL="v.mp4"'], ["in/v.wav", "in/v.mp4"], 1),
        (['MEDIA_URL="../notes.txt"', f'MEDIA_URL="{"x" * 300}.wav"'], ["in/a.wav", "notes.txt"], 1),
    ],
)
def test_the_linked_recording_is_the_first_of_these_files(tmp_path, media, files, start):
    write(tmp_path / "in/a.eaf", eaf(media=media).replace("ROOT", str(tmp_path)))
    paths = [write(tmp_path / name) for name in files]
    (utterance,) = read_elan(tmp_path / "in").sets["all"]
    assert (utterance.audio, *utterance.segment[1:]) == (paths[0], start, start + 1)


labels = st.lists(st.sampled_from([*"aɓ漢😀|'\"<&!=[]1 \n", "item [1]:", '"TextTier"', "]]>"]), max_size=6).map("".join)
annotations = st.lists(st.tuples(st.integers(1, 5000), labels), max_size=8)


@given(annotations)
def test_any_labels_come_back(tmp_path_factory, annotations):
    directory = tmp_path_factory.mktemp("any")
    written = [(5 * n, (5000 * n + length) / 1000, text) for n, (length, text) in enumerate([(1, "a"), *annotations])]
    write(directory / "a.TextGrid", grid(("text", written)), "utf-16"), write(directory / "a.eaf", eaf(written))
    expected = [("a", start, end, " ".join(text.split())) for start, end, text in written if text.strip()]
    assert rows(read_textgrids(directory)) == rows(read_elan(directory)) == expected


@given(st.integers(0, len(LONG) - 2))
def test_a_truncated_textgrid_never_passes_for_a_whole_one(tmp_path_factory, length):
    if not LONG[:length].endswith(('say "', 'say ""IntervalTier"')):  # half of a doubled quote ends the last label
        with pytest.raises(AsrkitError, match=r"line \d"):
            read_textgrid_tiers(write(tmp_path_factory.mktemp("cut") / "a", LONG[:length]))


@pytest.mark.parametrize(
    ("read", "text"), [(read_textgrid_tiers, LONG), (read_eaf, INTERLINEAR)], ids=["praat", "elan"]
)
@given(start=st.integers(0, 4000), length=st.integers(0, 60), inserted=labels)
def test_damage_gives_a_result_or_a_message(tmp_path_factory, read, text, start, length, inserted):
    start %= len(text)
    path = write(tmp_path_factory.mktemp("damaged") / "a", text[:start] + inserted + text[start + length :])
    try:
        read(path)
    except AsrkitError as error:
        assert str(error).startswith(f"{path}, line ")
