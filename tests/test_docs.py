"""The manual's examples and tables, against the code."""

import re
from pathlib import Path

import msgspec
import yaml

from asrkit.config import Config, dotted

DOCS = Path(__file__).parent.parent / "docs"


def test_the_api_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", (DOCS / "api.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out == "[3, 1, 1]\n"


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(r"^\| `(\w+\.\w+)` \| `(.+?)` \|", (DOCS / "training.md").read_text(), re.MULTILINE)
    assert {key: yaml.safe_load(value) for key, value in rows} == dict(dotted(msgspec.to_builtins(Config())))
