import csv
import io
import itertools
import shutil
import statistics

import jiwer
import numpy as np
import pytest
from tones import LEXICON, TINY_MODEL

from asrkit.formats.tables import read_table
from asrkit.scoring.comparison import ScoredDecode, compare_decodes
from asrkit.scoring.comparison_tables import comparison_lines
from asrkit.scoring.error_rate import Counts

BARELY_TRAINED = [*TINY_MODEL, "training.epochs=2"]


def decode_with(errors, model, seed=1, width=8, data="same", tokens=10):
    counts = {str(index): Counts(tokens, 0, 0, int(count)) for index, count in enumerate(errors)}
    return ScoredDecode(model, "best-path", "wer", {"training.seed": seed, "model.width": width}, data, counts)


def test_the_paired_test_agrees_with_every_possible_resampling():
    first, second = np.array([0, 3, 1, 5, 2, 2]), np.array([2, 2, 3, 6, 5, 1])
    exact = np.array([(second - first)[list(draw)].sum() / 0.6 for draw in itertools.product(range(6), repeat=6)])
    (pair,) = compare_decodes([decode_with(second, "b", width=4), decode_with(first, "a")])["pairs"]
    assert (pair["system"], pair["against"]) == ("b/best-path", "a/best-path")
    assert pair["difference"] == pytest.approx(10)
    assert pair["p_value"] == pytest.approx(2 * (exact <= 0).mean(), abs=0.025)
    assert pair["interval"] == pytest.approx(np.percentile(exact, [2.5, 97.5]), abs=1.7)  # one error


def test_pairing_finds_a_small_steady_gain_that_the_intervals_hide():
    errors = np.random.default_rng(0).integers(0, 10, 100)
    worse = errors + (np.arange(100) < 12)
    best, other = compare_decodes([decode_with(errors, "a"), decode_with(worse, "b", width=4)])["systems"]
    assert best["interval"][1] > other["mean"]
    assert other["against_baseline"]["p_value"] < 0.01


def test_a_gain_that_is_one_lucky_seed_is_not_significant():
    errors = np.full(500, 3)
    lucky = [decode_with(errors - (seed == 1), f"a{seed}", seed) for seed in (1, 2, 3)]
    (pair,) = compare_decodes([*lucky, decode_with(errors, "b", width=4)])["pairs"]
    assert pair["p_value"] == pytest.approx(2 * (2 / 3) ** 3, abs=0.05)


def test_only_other_seeds_on_the_same_data_are_pooled():
    decodes = [
        decode_with([1], "run1", seed=1),
        decode_with([3], "run2", seed=2),
        decode_with([1], "copy", seed=1),
        decode_with([1], "more-data", seed=3, data="other"),
        decode_with([1], "run3", seed=1, width=4),
        decode_with([1], "run4", seed=2, width=4),
    ]
    systems = {row["system"].split("/")[0]: row for row in compare_decodes(decodes)["systems"]}
    assert set(systems) == {"run1+run2", "run3+run4", "copy", "more-data"}
    assert (systems["run1+run2"]["mean"], systems["run1+run2"]["sd"]) == (20, statistics.stdev([10, 30]))
    assert systems["run3+run4"]["settings"] == {"model.width": 4}


def test_names_stay_text_in_a_spreadsheet_and_in_latex():
    name = r"=1+a_b&\input{x}%"
    comparison = compare_decodes([decode_with([1, 2], name), decode_with([0, 1], "b", width=4)], baseline=name)
    comparison |= {"set": "my_set", "notes": ["50% made up"], "described_settings": "a_b=1"}
    best, worse = csv.DictReader(io.StringIO("\n".join(comparison_lines(comparison, "csv"))))
    assert (worse["system"], best["difference"]) == (f"'{name}/best-path", "-10.0")
    latex = "\n".join(comparison_lines(comparison, "latex"))
    assert r"=1+a\_b\&\textbackslash{}input\{x\}\%/best-path & " in latex
    assert r"Results on my\_set" in latex
    assert r"50\% made up" in latex
    assert r"the defaults and: a\_b=1}" in latex


def test_the_command_pools_seeds_and_agrees_with_jiwer_and_score(cli, trained):
    for seed in 1, 2:
        cli("train", trained, "--name", f"brief{seed}", *BARELY_TRAINED, f"training.seed={seed}")
        cli("decode", trained)
    assert "have not decoded test: default" in cli("compare", trained).err
    cli("decode", trained, "--model", "brief1", "--beam", "2")
    cli("decode", trained, "--model", "default")

    def by_jiwer(model):
        references, hypotheses = (
            read_table(trained / path / "text") for path in ("data/test", f"decode/{model}/test/best-path")
        )
        return 100 * jiwer.wer(list(references.values()), [hypotheses[key] for key in references])

    systems = {row["system"]: row for row in cli("compare", trained, "--baseline", "brief2", "--json")["systems"]}
    rates = [by_jiwer("brief1"), by_jiwer("brief2")]
    means = [row["mean"] for row in systems.values()]
    assert means == sorted(means)
    assert means[0] < means[-1]
    assert systems["brief*/best-path"]["mean"] == pytest.approx(statistics.mean(rates))
    assert systems["brief*/best-path"]["sd"] == pytest.approx(statistics.stdev(rates))
    assert systems["default/best-path"]["against_baseline"]["difference"] == pytest.approx(-statistics.mean(rates))
    assert systems["default/best-path"]["settings"] == {"training.epochs": 12}
    assert systems["brief1/beam2"]["interval"] == cli("score", trained, "--model", "brief1", "--json")["interval"]

    rows = list(csv.DictReader(io.StringIO(cli("compare", trained, "--format", "csv", "--metric", "cer").out)))
    assert {row["metric"] for row in rows} == {"cer"}
    epochs = {row["system"]: row["training.epochs"] for row in rows}
    assert epochs == {"default/best-path": "12", "brief*/best-path": "2", "brief1/beam2": "2"}
    assert "choose from brief1/beam2, brief*/best-path" in cli("compare", trained, "--baseline", "brief1", status=1).err


def test_phone_and_word_systems_are_never_tested_against_each_other(cli, trained, trained_once, tmp_path):
    (tmp_path / "lexicon").write_text(LEXICON, encoding="utf-8")
    cli("prep", "folder", trained_once.parent / "tones", trained, "--lexicon", tmp_path / "lexicon")
    cli("decode", trained)
    cli("train", trained, "--name", "phones", *BARELY_TRAINED, "units.kind=phones")
    cli("decode", trained)
    comparison = cli("compare", trained, "--json")
    assert ([row["metric"] for row in comparison["systems"]], comparison["pairs"]) == (["per", "wer"], [])
    assert "writes phones, so it has no CER" in cli("compare", trained, "--metric", "cer").err


def test_stale_decodes_are_left_out_and_a_lost_outside_model_is_kept(cli, trained, tmp_path):
    assert "run `asrkit decode --set test`" in cli("compare", trained, status=1).err
    outside = shutil.copytree(trained / "models/default", tmp_path / "outside")
    cli("decode", trained, "--model", outside)
    shutil.rmtree(outside)
    cli("decode", trained)
    cli("train", trained, *BARELY_TRAINED, "--overwrite")
    output = cli("compare", trained)
    assert "stale decodes: decode/default/test/best-path" in output.err
    assert "outside-" in output.out
    assert "default/" not in output.out
