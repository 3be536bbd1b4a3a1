"""The manual's examples and tables, against the code."""

import re
from pathlib import Path

import pytest
import yaml

from asrkit.config import PRESETS, Config, config_as_yaml, dotted

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize(("page", "printed"), [("api.md", "[3, 1, 1]"), ("search.md", "kat cat ('kat', 0, 3)")])
def test_the_python_examples_run(capsys, page, printed):
    exec(re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out == printed + "\n"


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(r"^\| `(\w+\.\w+)` \| `(.+?)` \|", (DOCS / "training.md").read_text(), re.MULTILINE)
    assert {key: yaml.safe_load(value) for key, value in rows} == dict(dotted(yaml.safe_load(config_as_yaml(Config()))))


def test_every_preset_is_listed():
    listed = re.findall(r"`([\w-]+)`", (DOCS / "training.md").read_text().split("## Settings")[0].split("| Presets")[1])
    assert sorted(listed) == sorted(path.stem for path in PRESETS.glob("*.yaml"))
