"""The manual's examples and tables, against the code."""

import re
from pathlib import Path

import yaml

from asrkit.config import PRESETS, Config, config_as_yaml, dotted

DOCS = Path(__file__).parent.parent / "docs"


def test_the_api_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", (DOCS / "api.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out == "[3, 1, 1]\n"


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(r"^\| `(\w+\.\w+)` \| `(.+?)` \|", (DOCS / "training.md").read_text(), re.MULTILINE)
    assert {key: yaml.safe_load(value) for key, value in rows} == dict(dotted(yaml.safe_load(config_as_yaml(Config()))))


def test_every_preset_is_listed():
    listed = re.findall(r"`([\w-]+)`", (DOCS / "training.md").read_text().split("## Settings")[0].split("| Presets")[1])
    assert sorted(listed) == sorted(path.stem for path in PRESETS.glob("*.yaml"))
