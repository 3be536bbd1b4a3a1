"""The command line itself: help, examples, completion, and how the process ends."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from parsing import COMMAND, parsed

from asrkit.cli.output import describe


def commands(command=COMMAND, *names):
    yield names
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, *names, name)


@pytest.mark.parametrize("names", list(commands()), ids=" ".join)
def test_help_ends_with_examples_that_parse(cli, names):
    shown = cli(*names, "--help").out
    assert not re.search(r"[a-z,]\.\.\.$", shown, re.MULTILINE), "a summary is cut short"
    examples = re.search(r"Examples?:\n(.+)", shown, re.DOTALL)[1].splitlines()
    for program, *arguments in map(shlex.split, examples):
        assert (program, *arguments[: len(names)]) == ("asrkit", *names)
        parsed(arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("decod exp", "'decode'"),
        ("decode exp --lm-weight 1", "goes with --lm"),
        ("decode exp --hotword-bonus 1", "--hotword-bonus with --hotwords"),
        ("decode exp --lm lm.arpa --word-bonus nan", "finite"),
        ("prep table clips.csv exp --column colour=red", "ROLE=NAME"),
        ("score --ref a --hyp b --encoding rot13", "not a text encoding"),
    ],
)
def test_bad_usage_is_explained(cli, arguments, message):
    assert message in cli(*arguments.split(), status=2).err


def test_one_of_a_thing_is_singular():
    summary = {"utterances": 11, "speakers": 1, "phones": 1, "dropped": 1, "untranscribed": 1}
    assert describe(summary) == "11 utterances, 1 speaker, 1 more dropped, 1 phone, 1 stretch untranscribed"


@pytest.fixture
def run(tmp_path):
    """Runs a program in an empty home directory."""
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}

    def run(*command, **variables):
        given = environment | variables
        return subprocess.run(command, cwd=tmp_path, env=given, capture_output=True, text=True, check=True)

    return run


# Calls the function that bash would call on Tab. Where that offers nothing, bash offers files.
TAB_IN_BASH = """
source ~/.bashrc
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
[[ $(complete -p asrkit) =~ -o\\ default\\ -F\\ ([^ ]+) ]] && ${BASH_REMATCH[1]} asrkit
echo "${COMPREPLY[@]}"
"""


def in_shell(run, shell, command):
    """The shell stays as the parent process, which is how typer tells which one it is."""
    return run(shell, "-c", f"{command}; true").stdout


def test_bash_completes_commands_options_choices_and_presets(run, tmp_path):
    (tmp_path / ".bashrc").write_text("EDITOR=ed")
    (tmp_path / "bilingual.yaml").touch()
    in_shell(run, "bash", "asrkit --install-completion")
    assert (tmp_path / ".bashrc").read_text().startswith("EDITOR=ed\n")
    for typed, offered in {
        "tra": "transcribe train",
        "prep ti": "timit",
        "decode exp --hot": "--hotwords --hotword-bonus",
        "transcribe a.wav --format t": "txt textgrid",
        "score --ref r": "",
        "train exp -c bil": "bilingual.yaml bilstm bilstm-full",
    }.items():
        assert run("bash", "-c", TAB_IN_BASH, "-", "asrkit", *typed.split()).stdout.split() == offered.split()


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish_completes_presets(run):
    in_shell(run, "fish", "asrkit --install-completion")
    assert in_shell(run, "fish", "complete -C 'asrkit train exp -c bil'").split() == ["bilstm", "bilstm-full"]


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_a_new_zsh_has_a_completion_function(run):
    in_shell(run, "zsh", "asrkit --install-completion")
    assert in_shell(run, "zsh", "source ~/.zshrc; echo $_comps[asrkit]") == "_asrkit\n"


TAB = {"_ASRKIT_COMPLETE": "complete_bash", "COMP_WORDS": "asrkit train exp -c ", "COMP_CWORD": "4"}


@pytest.mark.parametrize(("arguments", "variables"), [(["--help"], {}), (["decode", "--help"], {}), ([], TAB)])
def test_help_and_completion_load_nothing_slow(run, arguments, variables):
    log = run("asrkit", *arguments, PYTHONPROFILEIMPORTTIME="1", **variables).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "asrkit.cli.main" in imported
    assert not imported & {"torch", "numba", "numpy", "rich"}


LOOSE_ENDS = """
import atexit, sys, threading
atexit.register(print, "exit handler", end="")
threading.Timer(0.5, print, ["thread"]).start()
from asrkit.cli.main import run
run()
"""


@pytest.mark.parametrize(("arguments", "status"), [("--version", 0), ("status absent", 1), ("status", 2)])
def test_the_quick_exit_keeps_the_status_and_finishes_what_was_left(tmp_path, arguments, status):
    command = [sys.executable, "-E", "-c", LOOSE_ENDS, *arguments.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status
    assert "thread" in result.stdout
    assert result.stdout.count("exit handler") == 1


def test_a_result_that_cannot_be_written_is_a_failure(run, tmp_path):
    (tmp_path / "text").write_text("a1 one two\n")
    score = f"{sys.executable} -m asrkit score --ref text --hyp text --format kaldi"
    result = run("sh", "-c", f"{score} >/dev/full; echo $?")
    assert result.stdout == "1\n"
    assert result.stderr.endswith("make room, and run the same command again\n")
