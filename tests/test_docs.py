"""The manual's links, commands, names and tables, against the code. test_readme.py runs its examples."""

import os
import re
import tomllib
from itertools import pairwise

import pytest
import yaml
from manual import DOCS, PAGES, README, ROOT, asrkit_calls, code_blocks, section, tokens
from parsing import COMMAND, parsed

import asrkit
from asrkit.config import PRESETS, Config, config_as_yaml, dotted, load_config

CONFIGURATION = DOCS / "configuration.md"
DEFAULTS = dict(dotted(yaml.safe_load(config_as_yaml(Config()))))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def inline_code(page):
    return [token.content for token in tokens(page.read_text()) if token.type == "code_inline"]


def links(page):
    targets = (token.attrGet("href") or token.attrGet("src") for token in tokens(page.read_text()))
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them."""
    headings = (text.content for tag, text in pairwise(tokens(page.read_text())) if tag.type == "heading_open")
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchors(target).count(anchor) == 1, link


def test_the_readme_lists_every_page():
    assert {ROOT / link for link in re.findall(r"\]\((.+?)\)", section(README, "Manual"))} == set(PAGES) - {README}


def test_the_code_names_only_pages_that_exist():
    files = [ROOT / "CHANGELOG.md", *PRESETS.glob("*.yaml"), *(ROOT / "asrkit").rglob("*.py")]
    named = {(file, name) for file in files for name in re.findall(r"docs/\w+\.md", file.read_text())}
    assert not [(file, name) for file, name in named if not (ROOT / name).exists()]


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_commands_parse_with_their_settings(page, tmp_path, monkeypatch):
    text = page.read_text()
    monkeypatch.chdir(tmp_path)
    for settings in code_blocks(text, "yaml"):
        (tmp_path / re.match(r"# (\S+)", settings)[1]).write_text(settings)
    calls = asrkit_calls(text, tmp_path)
    assert len(calls) >= len(re.findall(r"(?<![\w/-])asrkit [a-z]", "".join(code_blocks(text, "sh"))))
    for arguments in calls + [code.split()[1:] for code in inline_code(page) if re.match("asrkit .*(EXP|exp/)", code)]:
        if "KIND" not in arguments and "overrides" in (values := parsed(arguments)):
            load_config(values["config"], values["overrides"] or ())


def options_of(command):
    own = {name for parameter in command.params for name in parameter.opts}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


# benchmarks.md also quotes the options of its scripts and of other programs.
@pytest.mark.parametrize("page", [page for page in PAGES if page.stem != "benchmarks"], ids=lambda page: page.name)
def test_options_and_settings_in_the_prose_exist(page):
    prose = "\n".join(code for code in inline_code(page) if not code.startswith("compute-wer"))
    of_recipes = re.findall(r"--[a-z-]+", (ROOT / "recipes/options.sh").read_text())
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]+", prose)) <= options_of(COMMAND) | {"--help", *of_recipes}
    sections = "|".join(Config.__struct_fields__)
    files = {"features.f16", "features.f32", "units.txt"}
    assert set(re.findall(rf"(?<![\w./])(?:{sections})\.\w+", prose)) - files <= DEFAULTS.keys()


def test_every_option_is_in_the_manual():
    written = set(re.findall(r"--[a-z][a-z0-9-]+", "".join(page.read_text() for page in PAGES)))
    long_options = {name for name in options_of(COMMAND) if name.startswith("--")}
    assert long_options - written <= {"--output"}  # it is written as -o


@each_page
def test_make_targets_scripts_and_extras_exist(page):
    code = "\n".join(inline_code(page) + code_blocks(page.read_text(), "sh"))
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"^make (\w+)", code, re.MULTILINE)) <= set(targets)
    for path in re.findall(r"\b(?:recipes|benchmarks|scripts|tests)/[\w/]+\.(?:py|sh)", code):
        assert os.access(ROOT / path, os.X_OK if path.endswith(".sh") else os.R_OK), path
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r'"\.\[(\w+)\]"', code)) <= extras.keys()
    assert not re.search(r"pip install\W+asrkit(?![\w-])", code), "PyPI's asrkit is another project"


def test_the_architecture_names_modules_that_exist():
    paths = [code for code in inline_code(DOCS / "architecture.md") if re.fullmatch(r"[\w/*]+(/|\.py)", code)]
    assert [path for path in paths if not [*ROOT.glob(path), *(ROOT / "asrkit").glob(path)]] == []


def test_the_guides_change_lines_that_exist():
    changes = "".join(code_blocks((DOCS / "architecture.md").read_text(), "diff")).split("+++ ")[1:]
    assert changes
    for name, *lines in map(str.splitlines, changes):
        for line in lines:
            assert not line.startswith((" ", "-")) or line[1:] in (ROOT / name).read_text().splitlines()


def test_every_public_name_has_a_section():
    assert sorted(re.findall(r"^## `(\w+)`", (DOCS / "api.md").read_text(), re.MULTILINE)) == sorted(asrkit.__all__)


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(r"^\| `(\w+\.\w+)` \| `(.+?)` \|", CONFIGURATION.read_text(), re.MULTILINE)
    assert {key: yaml.safe_load(value) for key, value in rows} == DEFAULTS


def test_every_preset_is_listed():
    listed = re.findall(r"`([\w-]+)`", section(CONFIGURATION, "Presets"))
    assert sorted(listed) == sorted(path.stem for path in PRESETS.glob("*.yaml"))
