import random
import re
import shutil
import subprocess
import sys

import jiwer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tones import LEXICON, TINY_MODEL

from asrkit.corpora.timit_protocol import SCORING_MAP
from asrkit.formats.tables import read_transcripts, write_transcripts
from asrkit.formats.transcript_files import read_transcript_pair
from asrkit.formats.trn import read_trn, trn_lines
from asrkit.scoring.bootstrap import interval, resampled_error_rates
from asrkit.scoring.error_rate import Conventions, Counts, score_transcripts

words = st.sampled_from(["a", "b", "cd", "A", "é"])
needs_sclite = pytest.mark.skipif(not shutil.which("sctk"), reason="needs sclite, from the sctk package")


@pytest.fixture
def files(tmp_path):
    (tmp_path / "ref").write_text("ann-1 the cat sat\nann-2 on the mat\nbob_1 it slept\nx well\n")
    (tmp_path / "hyp").write_text("bob_1 it slept\nann-1 the hat sat down\nann-2 on mat\n")
    (tmp_path / "utt2spk").write_text("ann-1 ann\nann-2 ann\nbob_1 bob\nx bob\n")
    return ["score", "--ref", tmp_path / "ref", "--hyp", tmp_path / "hyp", "--utt2spk", tmp_path / "utt2spk"]


@pytest.mark.parametrize("metric", ["wer", "cer"])
@given(
    st.lists(st.tuples(st.lists(words, min_size=1, max_size=8), st.lists(words, max_size=8)), min_size=1, max_size=5)
)
def test_rates_equal_jiwers(metric, pairs):
    references, hypotheses = ({str(key): pair[side] for key, pair in enumerate(pairs)} for side in (0, 1))
    expected = getattr(jiwer, metric)(
        *([" ".join(line) for line in side.values()] for side in (references, hypotheses))
    )
    assert score_transcripts(references, hypotheses, metric, {}).counts.error_rate == pytest.approx(100 * expected)


def test_timit_scoring_counts_silence_and_does_not_merge_it():
    score = score_transcripts(
        {"u": ["h#", "q", "ao", "pcl", "epi", "zh"]}, {"u": ["sil", "aa", "vcl", "sh"]}, "per", SCORING_MAP
    )
    assert score.references["u"] == ["sil", "aa", "sil", "sil", "sh"]
    assert score.counts == Counts(reference_tokens=5, insertions=0, deletions=1, substitutions=0)


def test_the_interval_matches_the_binomial_one():
    low, high = interval(resampled_error_rates([[Counts(1, 0, 0, int(index < 200)) for index in range(1000)]]))
    half_width = 196 * np.sqrt(0.2 * 0.8 / 1000)
    assert (low, high) == pytest.approx((20 - half_width, 20 + half_width), abs=0.25)


def test_the_report_has_kaldis_lines_and_counts_a_missing_hypothesis(cli, files):
    output = cli(*files)
    assert "%WER 44.44 [ 4 / 9, 1 ins, 2 del, 1 sub ]\n%SER 75.00 [ 3 / 4 ]\n" in output.out
    assert "Scored 4 sentences, 1 not present in hyp." in output.out
    assert re.search(r"ann +2 +6 +1 +1 +1 +50.00", output.out)
    assert re.search(r"cat +hat +1", output.out)
    assert "count as deletions: x" in output.err
    summary = cli(*files, "--json")
    assert (summary["error_rate"], summary["errors"], summary["reference_tokens"]) == (pytest.approx(400 / 9), 4, 9)


@needs_sclite
def test_sclite_reads_the_trn_files_and_agrees(cli, files, tmp_path):
    cli(*files, "-o", tmp_path / "out")
    command = "sctk sclite -r ref.trn trn -h hyp.trn trn -i spu_id -o rsum stdout"
    report = subprocess.run(command.split(), cwd=tmp_path / "out", capture_output=True, text=True, check=True).stdout
    rows = {fields[0]: fields[1:7] for line in report.splitlines() if (fields := line.replace("|", " ").split())}
    assert rows["Sum"] == ["4", "9", "6", "1", "2", "1"]  # sentences, words, correct, sub, del, ins
    assert rows["bob"] == ["2", "3", "2", "0", "1", "0"]


def test_written_trn_files_score_the_same(cli, files, tmp_path):
    cli(*files, "-o", tmp_path / "out")
    assert cli("score", "--ref", tmp_path / "out/ref.trn", "--hyp", tmp_path / "out/hyp.trn", "--json")["errors"] == 4


@pytest.mark.parametrize(
    ("references", "hypotheses", "message"),
    [
        ("u1 a\n", "v1 a\n", "share no utterance id"),
        ("u1\n", "u1 a\n", "hold no words"),
        ("", "", "hold no words"),
        ("the cat\non it\n", "the hat\non it\n", "an utterance id or a word"),
        ("ma55 ni21\nta35 ma55\n", "ma55 ni21\nta35 ma5\n", "an utterance id or a word"),
        ("u1 a\nu2 b\n", "a\nb\n", "hyp: is 'a' an utterance id or a word"),
        ("u1 a (uh)\n", "u1 b (uh)\n", "--format kaldi or trn"),
        ("u1 a\nu1 b\n", "u1 a\n\nu1 c\n", "hyp, line 3: the id u1 is also on line 1"),
        ("a (u1)\nb (u2)\nc\n", "a (u1)\n", "ref, line 3: expected words and then"),
    ],
)
def test_a_meaningless_score_is_refused(cli, files, tmp_path, references, hypotheses, message):
    (tmp_path / "ref").write_text(references)
    (tmp_path / "hyp").write_text(hypotheses)
    assert message in cli(*files, status=1).err


def test_plain_lines_are_paired_by_number(cli, tmp_path):
    (tmp_path / "ref").write_text("the cat\nsat\ndon’t ʼa\n\n\n", encoding="utf-8")
    (tmp_path / "hyp").write_text("a cat\n\ndon't 'a")
    command = ["score", "--ref", tmp_path / "ref", "--hyp", tmp_path / "hyp", "--format", "lines"]
    summary = cli(*command, "--json")
    assert (summary["substitutions"], summary["deletions"], summary["reference_tokens"]) == (2, 1, 5)
    (tmp_path / "hyp").write_text("a cat\n")
    assert "has 3 lines, but" in cli(*command, status=1).err


def score_texts(cli, directory, references, hypotheses, *options, encoding="utf-8", status=0):
    (directory / "ref").write_text(references, encoding=encoding)
    (directory / "hyp").write_text(hypotheses, encoding=encoding)
    return cli("score", "--ref", directory / "ref", "--hyp", directory / "hyp", *options, "--json", status=status)


def counts_of(summary):
    return Counts(*(summary[name] for name in Counts._fields))


@pytest.mark.parametrize(
    ("references", "hypotheses"),
    [
        ("u1 the café\nu2 the mat\nu3\n", "u3 oh\nu2\nu1 a cafe\u0301\n"),
        (";; a comment\nthe café (u1)\nthe mat (u2)\n(u3)", "oh (u3)\n (u2)\na café(u1)\n"),
        ("<s> the café </s> (u1)\n<s> the mat </s> (u2)\n(u3)", "oh (u3 -12)\n(u2 -5)\na café (u1 -7731)\n"),
        ("the café (u1)\nthe mat (u2)\n(u3)", "u1\ta café\r\nu2\r\nu3 oh\r\n"),
        ("the café\nthe mat\n\n", "a café\n\noh"),
    ],
)
def test_each_format_is_found_by_content(cli, tmp_path, references, hypotheses):
    assert counts_of(score_texts(cli, tmp_path, references, hypotheses)) == Counts(4, 1, 2, 1)


def test_lines_of_one_phrase_have_no_ids(cli, tmp_path):
    summary = score_texts(cli, tmp_path, "你好\n世界\n再见\n", "你好\n世界\n再\n", "--metric", "cer")
    assert counts_of(summary) == Counts(6, 0, 1, 0)


def test_ids_are_told_from_words_with_tone_digits(cli, tmp_path):
    summary = score_texts(cli, tmp_path, "utt1 ni3 hao3\nutt2 ma1\n", "utt1 ni3 hao4\nutt2 ma1\n")
    assert counts_of(summary) == Counts(3, 0, 0, 1)
    assert counts_of(score_texts(cli, tmp_path, "u1 w1 w2 w3\n", "u1 w1 w4 w3\n")) == Counts(3, 0, 0, 1)


transcripts = st.dictionaries(
    st.text("ab-_", max_size=3).map("u1{}".format),
    st.lists(st.text("aÉ中ʼ’|-.5", min_size=1, max_size=4), max_size=4),
    min_size=2,
)


@given(transcripts, st.sampled_from(["kaldi", "trn", "lines"]))
def test_every_format_reads_back(tmp_path_factory, written, file_format):
    line = {"kaldi": "{key} {text}\n", "trn": "{text} ({key})\n", "lines": "{text}\n"}[file_format]
    path = tmp_path_factory.getbasetemp() / "transcripts"
    path.write_text("".join(line.format(key=key, text=" ".join(written[key])) for key in written), encoding="utf-8")
    read, _ = read_transcript_pair(path, path, "lines" if file_format == "lines" else None)
    assert list(read.values()) == list(written.values())
    assert file_format == "lines" or list(read) == list(written)


@given(transcripts)
def test_written_trn_keeps_every_utterance_apart(tmp_path_factory, written):
    path = tmp_path_factory.getbasetemp() / "written.trn"
    path.write_text("\n".join(trn_lines(written, dict.fromkeys(written, "u1"))), encoding="utf-8")
    assert list(read_trn(path).values()) == [written[key] for key in sorted(written)]


def test_files_take_units_noise_and_an_encoding(cli, tmp_path):
    (tmp_path / "units").write_text("ng ch’ é", encoding="cp1252")
    (tmp_path / "noise").write_text("[rire] <unk>")
    options = "--units", tmp_path / "units", "--noise", tmp_path / "noise"
    texts = "u1 ngé [rire] ch’a\n", "u1 <unk> né ch'a\n"
    assert "--encoding" in score_texts(cli, tmp_path, *texts, *options, encoding="cp1252", status=1).err
    summary = score_texts(cli, tmp_path, *texts, *options, "--encoding", "cp1252", encoding="cp1252")
    assert (summary["metric"], counts_of(summary)) == ("cer", Counts(5, 0, 0, 1))
    assert summary["confusions"] == [{"reference": "ng", "hypothesis": "n", "count": 1}]


@pytest.mark.parametrize(
    ("text", "is_unspaced"),
    [("今天天气很好", True), ("วันนี้อากาศดีมาก ไปเที่ยวกันเถอะ", True), ("今天 天气 很 好", False), ("сегодня", False)],
)
def test_wer_on_a_script_without_spaces_points_to_cer(cli, tmp_path, text, is_unspaced):
    summary = score_texts(cli, tmp_path, f"u1 {text}", f"u1 {text[1:]}")
    assert summary["error_rate"] == pytest.approx(100 * jiwer.wer(text, text[1:]))
    assert any("--metric cer" in note for note in summary["notes"]) == is_unspaced


def garbled(words, generator, share):
    edits = [lambda word: [word], lambda word: [], lambda word: ["x"], lambda word: [word, generator.choice(words)]]
    return [new for word in words for new in generator.choices(edits, [3 / share - 3, 1, 1, 1])[0](word)]


@pytest.mark.parametrize("metric", ["wer", "cer"])
def test_a_long_transcript_has_jiwers_errors(metric):
    generator = random.Random(0)
    said = generator.choices(["a", "b", "cd", "中", "é"], k=6000)
    heard = garbled(said, generator, 0.3)
    expected = getattr(jiwer, metric)(" ".join(said), " ".join(heard))
    assert score_transcripts({"u": said}, {"u": heard}, metric, {}).counts.error_rate == pytest.approx(100 * expected)


def sclite_text(generator, size, nesting):
    """With -1 for the nesting there are no choices at all."""
    words = []
    for draw in (generator.random() for _ in range(size)):
        word = generator.choice(["a", "b", "c", "A", "ab", "é", "É", "a;tag", "b*", "a’", "a'"])
        if draw < 0.15 and nesting >= 0:
            sizes = generator.choices([1, 2], k=generator.randint(1, 3))
            words += f"{{ {' / '.join(' '.join(sclite_text(generator, n, nesting - 1)) for n in sizes)} }}".split()
        else:
            words.append("@" if draw > 0.93 else f"({word[0]})" if draw > 0.8 else word)
    return words


@needs_sclite
@pytest.mark.parametrize(("metric", "nesting"), [("wer", 1), ("cer", -1)])  # sclite -c crashes on choices
def test_the_sclite_option_gives_sclites_counts(tmp_path, metric, nesting):
    generator = random.Random(0)
    sides = [{f"s-{n}": sclite_text(generator, generator.randint(0, 9), nesting) for n in range(1000)} for _ in "rh"]
    if metric == "wer":
        sides[0]["s-long"] = sclite_text(generator, 600, nesting)
        sides[1]["s-long"] = garbled([word for word in sides[0]["s-long"] if word not in "{/}"], generator, 0.1)
    for name, side in zip(["ref", "hyp"], sides, strict=True):
        (tmp_path / name).write_text("".join(f"{' '.join(side[key])} ({key})\n" for key in side), encoding="utf-8")
    command = "sctk sclite -r ref trn -h hyp trn -i spu_id -D -e utf-8 -o pralign stdout" + " -c" * (metric == "cer")
    report = subprocess.check_output(command.split(), cwd=tmp_path, text=True, errors="replace", timeout=60)
    expected = {}
    for key, numbers in re.findall(r"id: \((\S+)\)\nScores: \(#C #S #D #I\) (.*)", report):
        correct, substituted, deleted, inserted = map(int, numbers.split())
        expected[key] = Counts(correct + substituted + deleted, inserted, deleted, substituted)
    assert score_transcripts(*sides, metric, {}, Conventions(sclite=True)).utterances == expected


def test_sclites_costs_choices_and_optional_words(cli, tmp_path):
    texts = "a b c d e (u1)\n(uh) { ok / all right } { the / @ } END (u2)\n", "d e x y z (u1)\nall right end (u2)\n"
    assert counts_of(score_texts(cli, tmp_path, *texts, "--sclite")) == Counts(9, 3, 3, 0)
    assert "--sclite" in score_texts(cli, tmp_path, *texts)["notes"][0]
    errors = score_texts(cli, tmp_path, "{ a / b (u1)\n{ a / } (u2)\n", "a (u1)\n", "--sclite", status=1).err
    assert "u1: a { is never closed" in errors
    assert "u2: a choice in { } is empty" in errors


def test_plain_scoring_loads_neither_torch_nor_numba(files):
    command = [sys.executable, "-X", "importtime", "-m", "asrkit", *files]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "rapidfuzz" in imported
    assert not re.search(r"\| +(torch|numba)$", imported, re.MULTILINE)


def test_a_dropped_utterance_counts_as_deletions(cli, trained):
    cli("decode", trained)
    before = cli("score", trained, "--json")
    write_transcripts(trained / "data/test/dropped_text", {"lost": ["ab", "béa", "é"]})
    assert "dropped_text" in cli("status", trained).out
    after = cli("score", trained, "--json")
    assert counts_of(after) == counts_of(before)._replace(
        reference_tokens=before["reference_tokens"] + 3, deletions=before["deletions"] + 3
    )
    comparison = cli("compare", trained, "--json")
    assert comparison["systems"][0]["mean"] == pytest.approx(after["error_rate"])
    assert (
        after["notes"] == comparison["notes"] == ["1 utterances that `prep` left out of test count as deletions: lost."]
    )


def test_dropped_phones_come_from_the_lexicon(cli, trained):
    (trained / "lang").mkdir(exist_ok=True)
    (trained / "lang/lexicon.txt").write_text(LEXICON, encoding="utf-8")
    cli("train", trained, "--name", "phones", *TINY_MODEL, "training.epochs=1", "units.kind=phones")
    cli("decode", trained)
    before = cli("score", trained, "--json")
    write_transcripts(trained / "data/test/dropped_text", {"lost": ["ab", "béa"]})
    assert cli("score", trained, "--json")["errors"] == before["errors"] + 5
    write_transcripts(trained / "data/test/dropped_text", {"lost": ["new"]})
    assert "lost (not in the lexicon: new)" in cli("score", trained, status=1).err


def test_an_experiment_without_spaces_is_scored_by_character(cli, trained):
    cli("decode", trained)
    keys = read_transcripts(trained / "data/test/text")
    write_transcripts(trained / "data/test/text", {key: ["今天天气"] for key in keys})
    summary = cli("score", trained, "--json")
    assert (summary["metric"], summary["reference_tokens"]) == ("cer", 4 * len(keys))
    assert cli("score", trained, "--sclite", "--json")["output"].endswith("cer-sclite")
