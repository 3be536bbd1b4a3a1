"""The recipes' own scripts, run as a user runs them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RECIPES = Path(__file__).parent.parent / "recipes"
SMOKE_CONFIG = "model: {layers: 2, width: 96, kernel: 5}\ntraining: {epochs: 60, batch_seconds: 10}\n"


def run(*command, cwd, status=0):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def test_the_timit_recipe_learns_from_a_tiny_subset(real_data, demo_corpus, tmp_path, capsys):
    sample = real_data("timit-sample")
    speakers = sorted(sample.glob("dr*") if sample else demo_corpus.glob("*/DR*/*"))[:8]
    with capsys.disabled():
        print(f"\nsmoke test on {'real speech' if sample else 'the synthetic demo corpus: the TIMIT sample is absent'}")
    for speaker in speakers:
        shutil.copytree(speaker, tmp_path / "tiny corpus" / speaker.relative_to(sample or demo_corpus))
    if not sample:
        shutil.copy(demo_corpus / "SYNTHETIC", tmp_path / "tiny corpus")
    (tmp_path / "smoke.yaml").write_text(SMOKE_CONFIG)
    recipe = [RECIPES / "timit/run.sh", "--corpus", "tiny corpus", "--exp", "my exp", "--config", "smoke.yaml"]

    output = run(*recipe, cwd=tmp_path)
    # A model that has learned nothing writes blanks or noise, and scores over 90.
    assert float(re.search(r"^%PER ([\d.]+) \[", output, re.MULTILINE)[1]) < 70
    assert "Non-standard split" in output.split("%SER")[1]
    assert ("synthetic" in output.split("%SER")[1]) == (sample is None)
    stages = json.loads(run("asrkit", "status", "my exp", "--json", cwd=tmp_path))["stages"]
    done = {row["stage"] for row in stages if row["state"] == "done"}
    assert done == {"prep", "features", "train", "lm", "decode", "align", "score"}
    aligned, reference = (
        [line.split()[4] for line in (tmp_path / "my exp" / directory / "words.ctm").read_text().splitlines()]
        for directory in ("align/smoke/test", "data/test")
    )
    assert aligned == reference

    again = run(*recipe, "--stage=2", "--stop-stage", "3", cwd=tmp_path)
    assert again.count("Up to date") == 2
    assert "%PER" not in again


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "give --corpus"), (["--stage"], "needs a value"), (["--what", "x"], "no option")]
)
def test_bad_usage(tmp_path, arguments, message):
    assert message in run(RECIPES / "an4/run.sh", *arguments, cwd=tmp_path, status=2)


@pytest.mark.parametrize(("recipe", "corpus"), [("an4", "an4"), ("demo", None)])
def test_the_other_recipes_prepare_their_data_and_features(real_data, tmp_path, recipe, corpus):
    options = ["--corpus", real_data(corpus) or pytest.skip(f"needs {corpus}")] if corpus else []
    run(RECIPES / recipe / "run.sh", *options, "--stop-stage", "2", cwd=tmp_path)
    assert list(tmp_path.glob(f"exp/{recipe}/features/*/test/stage.json"))
