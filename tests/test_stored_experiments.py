"""An experiment from each released format must keep working. Add one for a new format; never remake an old one."""

import shutil
from pathlib import Path

import pytest

from asrkit.formats.tables import read_table


@pytest.mark.parametrize("stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def test_it_opens_whole_and_its_model_gives_the_same_scores(cli, tmp_path, stored):
    exp = shutil.copytree(stored, tmp_path / "exp")
    assert {row["state"] for row in cli("status", exp, "--json")["stages"]} == {"done"}
    assert cli("score", exp, "--json")["errors"] == 0
    assert cli("align", exp, "--plain", "--json")["skipped"]
    assert cli("align", exp, "--json")["utterances"] == 1

    for stage in "features", "decode":
        shutil.rmtree(exp / stage)
    cli("decode", exp)
    now, then = (float(read_table(root / "decode/default/test/best-path/scores")["t1"]) for root in (exp, stored))
    assert now == pytest.approx(then, abs=0.01)
