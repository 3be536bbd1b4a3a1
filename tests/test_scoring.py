import re
import shutil
import subprocess

import jiwer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrkit.corpora.timit_protocol import SCORING_MAP
from asrkit.scoring.bootstrap import interval, resampled_error_rates
from asrkit.scoring.error_rate import Counts, score_transcripts

words = st.sampled_from(["a", "b", "cd", "A", "é"])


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


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sclite, from the sctk package")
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
