"""The manual's pages, and the examples in them."""

import re
import shutil
import subprocess
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]

# asrkit only notes its arguments, launchers pass their command on, and no other program is found.
STAND_INS = r"""
asrkit() { (IFS=$'\t'; echo "$*" >> calls); }
torchrun() { while [[ $1 != asrkit ]]; do shift || return; done; "$@"; }
srun() { "$@"; }
sbatch() { eval "${@: -1}"; }
command_not_found_handle() { :; }
SLURM_JOB_ID=1 SLURM_ARRAY_TASK_ID=1 SLURM_ARRAY_TASK_COUNT=2
"""


def tokens(text):
    """Markdown's blocks, each followed by what is inside it."""
    blocks = MarkdownIt().enable("table").parse(text)
    return [token for block in blocks for token in (block, *(block.children or ()))]


def section(page, heading):
    """The text from this heading to the next."""
    return re.split(r"\n##+ ", re.split(rf"\n##+ {re.escape(heading)}\n", page.read_text())[1])[0]


def code_blocks(text, language):
    return [token.content for token in tokens(text) if token.type == "fence" and token.info == language]


def asrkit_calls(text, scratch):
    """The arguments of each asrkit command in the text's shell examples, as bash expands them."""
    (calls := scratch / "calls").write_text("")
    for script in code_blocks(text, "sh"):
        bash = [shutil.which("bash"), "--norc", "-c", STAND_INS + script]
        subprocess.run(bash, cwd=scratch, env={"PATH": scratch, "HOME": scratch}, capture_output=True)
    return [line.split("\t") for line in calls.read_text().splitlines()]


def run_python_examples(text, capsys):
    """Returns what they print. A comment after a `print` must be one of those lines."""
    capsys.readouterr()
    examples = code_blocks(text, "python")
    assert examples
    for example in examples:
        exec(example, {})
    printed = capsys.readouterr().out
    assert set(re.findall(r"print\(.*\)  # (.+)", "".join(examples))) <= set(printed.splitlines())
    return printed
