import re
import statistics

import jiwer
import pytest
from test_recipes import RECIPES, run
from tones import write_tone_corpus

from asrkit.corpora.toy import toy_set
from asrkit.formats.tables import read_table


def test_the_sequences_are_the_posters():
    """The figures come from running the poster's own generator as Python 2 would."""
    sequences = toy_set("train").values()
    lengths = [len(sequence.symbols) for sequence in sequences]
    assert (len(lengths), min(lengths), max(lengths), round(statistics.mean(lengths), 1)) == (10_000, 11, 112, 57.3)
    assert {len(sequence.labels) for sequence in sequences} == set(range(5, 20))
    patterns = {"a": "0*1*2*3*4*", "b": "0*1*2*1*0*", "c": "4*3*2*3*4*", "d": "4*3*2*1*0*"}
    for labels, symbols in list(sequences)[:200]:
        assert re.fullmatch("".join(patterns[label] for label in labels).replace("*", "*+"), "".join(symbols))


def test_the_recipe_reproduces_the_posters_table(cli, tmp_path):
    printed = run(RECIPES / "toy/run.sh", cwd=tmp_path)
    exp = tmp_path / "exp/toy"
    references, hypotheses = (read_table(exp / path / "text") for path in ("data/dev", "decode/toy/dev/best-path"))
    rates = {key: jiwer.wer(references[key], hypotheses[key]) for key in references}
    expected = {
        "sequence_error_rate": statistics.mean(rate > 0 for rate in rates.values()),
        "mean_edit_distance": statistics.mean(rates[key] * len(references[key].split()) for key in rates),
        "errors_per_character": statistics.mean(rates.values()),
    }
    score = cli("score", exp, "--set", "dev", "--json")
    assert {key: score[key] for key in expected} == pytest.approx(expected)
    assert f"mean edit distance {expected['mean_edit_distance']:.3f}" in printed
    assert expected["errors_per_character"] <= 0.095
    assert expected["mean_edit_distance"] <= 1.15

    assert cli("train", exp, "--json")["skipped"]  # with no preset given
    assert "holds symbols" in cli("train", exp, "-c", "default", status=1).err
    assert cli("align", exp, "--set", "dev", "--json")["utterances"] == 1000
    assert cli("report", exp, "--utterance", "toy-dev00000", "--audio", "--json")["set"] == "dev"
    (exp / "data/dev/symbols").write_text("toy-dev00000 1 7\n")
    assert "symbols, line 1: expected" in cli("decode", exp, "--set", "dev", status=1).err


def test_it_replaces_an_earlier_corpus_and_gives_way_to_a_later_one(cli, tmp_path):
    corpus, exp = write_tone_corpus(tmp_path / "tones", speakers=5, recordings=1), tmp_path / "exp"
    cli("prep", "folder", corpus, exp)
    cli("prep", "toy", exp)
    assert [row["path"] for row in cli("status", exp, "--json")["stages"]] == ["data/dev", "data/train"]
    cli("prep", "folder", corpus, exp)
    assert cli("features", exp, "--json")["output"].endswith("fbank40")
