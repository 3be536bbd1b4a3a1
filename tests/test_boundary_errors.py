import json

import pytest

from asrkit.formats.textgrid import write_textgrid
from asrkit.records import Interval
from asrkit.scoring.boundaries import score_boundaries


def intervals(text):
    return [Interval(label, float(start), float(end)) for label, start, end in map(str.split, text.split(";"))]


REFERENCE = intervals("the 0.1 0.2; test 0.2 0.5; run 0.5 0.8; was 0.9 1.0; good 1.0 1.5")
ALIGNED = intervals("The 0.11 0.2; test-run 0.2 0.82; good! 1.05 1.4")  # 10, 0, 0, 20, 50 and 100 ms off
EXPECTED = {
    "mean_error_ms": 30.0,
    "median_error_ms": 15.0,
    "within_10_ms": 50.0,
    "within_20_ms": 66.67,
    "within_50_ms": 83.33,
    "boundaries": 6,
    "reference_tokens": 5,
    "unmatched": 1,
}


def test_words_are_matched_without_case_or_punctuation_and_the_rest_are_counted():
    aligned = [ALIGNED[0], ALIGNED[1], *intervals("was 0.9 1.0"), ALIGNED[2]]
    assert score_boundaries({"a": REFERENCE}, {"a": aligned}, False)["mean_error_ms"] == 22.5
    assert score_boundaries({"a": REFERENCE}, {"a": ALIGNED}, False) == EXPECTED
    assert score_boundaries({"a": REFERENCE, "b": REFERENCE}, {"a": ALIGNED}, False)["unmatched"] == 6


def test_a_closure_is_part_of_its_stop_unless_both_sides_mark_it():
    reference = {"a": intervals("h# 0 0.1; ix 0.1 0.2; tcl 0.2 0.25; t 0.25 0.3; ae 0.3 0.4; kcl 0.4 0.5")}
    found = score_boundaries(reference, {"a": intervals("AH0 0.1 0.2; T 0.2 0.3; AE1 0.3 0.4; K 0.4 0.58")}, True)
    assert (found["mean_error_ms"], found["boundaries"], found["unmatched"]) == (10.0, 8, 0)
    assert score_boundaries(reference, reference, True)["boundaries"] == 10


def write_times(path, rows):
    if path.suffix == ".TextGrid":
        write_textgrid(path, {"notes": [], "speaker 1 - words": rows}, 0.0, 2.0)
    elif path.suffix == ".json":
        words = [{"word": label, "start": start, "end": end} for label, start, end, _ in rows]
        path.write_text(json.dumps({"words": [*words, {"word": "unsaid", "start": None, "end": None}]}))
    elif path.suffix == ".wrd":
        path.write_text("".join(f"{round(row.start * 16000)} {round(row.end * 16000)} {row.label}\n" for row in rows))
    else:
        path.write_text("".join(f"{path.stem} 1 {row.start} {row.end - row.start:.3f} {row.label}\n" for row in rows))
    return path


@pytest.mark.parametrize(("one", "other"), [(".ctm", ".ctm"), (".wrd", ".json"), (".TextGrid", ".TextGrid")])
def test_score_takes_times_in_any_form(cli, tmp_path, one, other):
    files = "--ref", write_times(tmp_path / f"r{one}", REFERENCE), "--hyp", write_times(tmp_path / f"h{other}", ALIGNED)
    assert cli("score", *files, "--json") == {"words": EXPECTED}
    assert "mean error 30.0 ms" in cli("score", *files).out


def test_score_pairs_the_files_of_two_directories(cli, tmp_path):
    for directory, suffix, rows in ("r", ".wrd", REFERENCE), ("h", ".TextGrid", ALIGNED):
        (tmp_path / directory).mkdir()
        for name in "ab":
            write_times(tmp_path / directory / f"{name}{suffix}", rows)
    assert cli("score", "--ref", tmp_path / "r", "--hyp", tmp_path / "h", "--json")["words"]["boundaries"] == 12


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("h.json", "[1]", "not an alignment"),
        ("h.TextGrid", "hello", "not a TextGrid"),
        ("h.ctm", "h 1 nan 1 the", "not a number"),
        ("h.ctm", "h 1 0 1 other", "none of the reference's words"),
    ],
)
def test_bad_times_are_named(cli, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    reference = write_times(tmp_path / "r.ctm", REFERENCE)
    assert message in cli("score", "--ref", reference, "--hyp", tmp_path / name, status=1).err
