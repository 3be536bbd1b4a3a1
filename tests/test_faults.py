"""Kills, full disks, commands at once and read-only places: none may leave a wrong result that passes for finished."""

import errno
import itertools
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import pytest
import soundfile
import torch
from interruptions import before_each_change
from tones import RATE, TINY_MODEL, speak, write_tone_corpus

from asrkit import cache, stage_record
from asrkit.config import load_config
from asrkit.formats.atomic import write_atomically
from asrkit.stages import decode, train
from asrkit.stages.training_data import TrainingData
from asrkit.training import loop

BRIEF = [*TINY_MODEL, "training.epochs=2"]
STAGES = {
    "prep": [],
    "features": [],
    "train": [*BRIEF, "--device", "cpu"],
    "lm": [],
    "decode": [],
    "align": ["--plain"],
    "score": [],
    "report": [],
}
WITH_TIMES = ("stage.json", "metrics.jsonl", "last.safetensors", "report.html")


def command(stage, exp, corpus):
    return [stage, "folder", corpus, exp] if stage == "prep" else [stage, exp, *STAGES[stage]]


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(directory): path.name in WITH_TIMES or path.read_bytes() for path in files}


def states(cli, exp):
    return {row["path"]: row["state"] for row in cli("status", exp, "--json")["stages"]}


@pytest.fixture(autouse=True)
def one_thread():
    """So many small trainings are slower on more."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(cores)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """The corpus, and the experiment as it is before each stage and after the last. Tests fill it as they need."""
    root = tmp_path_factory.mktemp("history")
    write_tone_corpus(root / "tones", speakers=4, recordings=3)
    (root / "0/exp").mkdir(parents=True)
    return root


@pytest.fixture
def after(cli, history):
    def stages_done(count):
        if not (exp := history / str(count) / "exp").exists():
            shutil.copytree(stages_done(count - 1), exp)
            cli(*command(list(STAGES)[count - 1], exp, history / "tones"))
        return exp

    return stages_done


def check_recovery(cli, stage, exp, clean, corpus):
    expected = contents(clean)
    for record in exp.rglob("stage.json"):
        if not (place := record.parent.relative_to(exp)).name.startswith("."):
            caches = {"reco2signature", ".audio_facts"}
            own = {path.name for path in expected if path.parent == place} - caches
            assert all(contents(record.parent)[Path(name)] == expected[place / name] for name in own)
    cli(*command(stage, exp, corpus))
    assert contents(exp) == expected


@pytest.mark.parametrize("stage", STAGES)
def test_a_killed_stage_runs_again_to_the_clean_result(cli, after, history, tmp_path, monkeypatch, stage):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    number, corpus, moments = list(STAGES).index(stage), history / "tones", []
    exp, clean = shutil.copytree(after(number), tmp_path / "exp"), after(number + 1)
    with before_each_change(exp, lambda _: moments.append(shutil.copytree(exp, tmp_path / f"{len(moments)}/exp"))):
        cli(*command(stage, exp, corpus))
    for killed in random.Random(0).sample(moments, 1 if stage == "report" else 5):
        check_recovery(cli, stage, killed, clean, corpus)


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def full_after(exp, files):
    opened = itertools.count()

    def fail(event):
        if event == "open" and next(opened) >= files:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return before_each_change(exp, fail)


@pytest.mark.parametrize("stage", [stage for stage in STAGES if stage != "report"])
def test_a_full_disk_is_named_and_costs_only_a_second_run(cli, after, history, tmp_path, stage):
    number, corpus = list(STAGES).index(stage), history / "tones"
    exp, clean = shutil.copytree(after(number), tmp_path / "exp"), after(number + 1)
    for no_room in full_after(exp, files=2), files_of_at_most(300):
        with no_room:
            assert "make room, and run the same command again" in cli(*command(stage, exp, corpus), status=1).err
        assert not list(exp.rglob("*.partial"))
    check_recovery(cli, stage, exp, clean, corpus)


def test_a_prep_killed_between_two_sets_is_not_taken_for_a_corpus(cli, after, tmp_path):
    exp, other = shutil.copytree(after(1), tmp_path / "exp"), write_tone_corpus(tmp_path / "other", 5, 2)
    old, moments = contents(exp / "data"), []
    with before_each_change(exp, lambda _: moments.append(shutil.copytree(exp, tmp_path / f"{len(moments)}/exp"))):
        cli("prep", "folder", other, exp)
    tables = [Path(name, "text") for name in ("train", "dev", "test")]
    mixed = next(m for m in moments if sum(contents(m / "data").get(table) == old[table] for table in tables) == 1)
    assert "`asrkit prep` did not finish" in cli("train", mixed, *BRIEF, status=1).err
    assert states(cli, mixed)["data"] == "unfinished"
    cli("prep", "folder", other, mixed)
    assert contents(mixed) == contents(exp)


def test_two_trainings_at_once_train_once(after, tmp_path, monkeypatch):
    exp, is_waiting, run = shutil.copytree(after(2), tmp_path / "exp"), threading.Event(), train._run
    monkeypatch.setattr(stage_record, "inform", lambda message: is_waiting.set())
    monkeypatch.setattr(train, "_run", lambda *arguments: is_waiting.wait(60) and run(*arguments))
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: train.train(exp, load_config(None, BRIEF), "default", "cpu"), range(2)))
    assert sorted(result.skipped for result in results) == [False, True]
    assert contents(exp) == contents(after(3))


@pytest.mark.parametrize(
    ("arguments", "owner", "reader", "table"),
    [
        (["train", "--overwrite", *BRIEF], TrainingData, "prepare", "data/train/text"),
        (["decode"], decode, "scored_set", "data/test/utt2spk"),
        (["decode", "--shard", "1/1"], decode, "scored_set", "data/test/utt2spk"),
    ],
)
def test_inputs_swapped_under_a_stage_give_no_result(
    cli, after, tmp_path, monkeypatch, arguments, owner, reader, table
):
    """They are even swapped back, so that only the stage itself can know."""
    exp, read = shutil.copytree(after(3), tmp_path / "exp"), getattr(owner, reader)
    content, earlier = (exp / table).read_bytes(), contents(exp / "models")

    def while_swapped(*given):
        write_atomically(exp / table, content.replace(b"\n", b"a\n"))
        try:
            return read(*given)
        finally:
            write_atomically(exp / table, content)

    monkeypatch.setattr(owner, reader, while_swapped)
    assert f"{table} changed while" in cli(arguments[0], exp, *arguments[1:], status=1).err
    assert contents(exp / "models") == earlier
    assert not [path for path in states(cli, exp) if path.startswith("decode")]


DECODED = {"decode/default/test/best-path", "decode/default/test/best-path/wer"}
MODELLED = {"models/default", "align/default/test", *DECODED}


def first_audio(exp, set_name):
    return Path((exp / "data" / set_name / "wav.scp").read_text().splitlines()[0].split(maxsplit=1)[1])


def other_audio(set_name):
    def change(exp):
        scp, audio = exp / "data" / set_name / "wav.scp", exp.parent / "other.wav"
        soundfile.write(audio, speak("ba ba"), RATE)
        scp.write_text(scp.read_text().replace(str(first_audio(exp, set_name)), str(audio)))

    return change


def edited(name, old, new):
    return lambda exp: (exp / name).write_bytes((exp / name).read_bytes().replace(old, new, 1))


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        (lambda exp: first_audio(exp, "train").touch(), set()),
        (edited("data/train/text", b"\n", b"\n"), set()),
        (edited("data/train/text", b"\n", b" ab\n"), {"lm/words3", *MODELLED}),
        (edited("data/dev/text", b"\n", b" ab\n"), {"lm/words3", *MODELLED}),
        (edited("data/test/text", b"\n", b" ab\n"), {"align/default/test", "decode/default/test/best-path/wer"}),
        (other_audio("train"), {"data/train", "features/fbank40/train", *MODELLED}),
        (other_audio("dev"), {"data/dev", "features/fbank40/dev", *MODELLED}),
        (other_audio("test"), {"data/test", "features/fbank40/test", "align/default/test", *DECODED}),
        (edited("data/test/utt2spk", b"\n", b"x\n"), {"features/fbank40/test", "align/default/test", *DECODED}),
        (edited("decode/default/test/best-path/text", b"\n", b" ab\n"), {"decode/default/test/best-path/wer"}),
        (["features", "features.bins=20"], set()),
        (["lm", "--order", "2"], set()),
        (["decode", "--beam", "2"], set()),
        (["train", *BRIEF, "training.seed=2", "--name", "other"], set()),
        (["train", *BRIEF, "training.seed=2", "--overwrite"], {"align/default/test", *DECODED}),
    ],
)
def test_a_change_makes_exactly_the_dependent_stages_stale(cli, after, tmp_path, change, stale):
    exp = shutil.copytree(after(7), tmp_path / "exp")
    change(exp) if callable(change) else cli(change[0], exp, *change[1:])
    assert {path for path, state in states(cli, exp).items() if state != "done"} == stale


def test_a_read_only_experiment_can_be_looked_at_and_lend_its_model(cli, after, tmp_path):
    exp, own = after(5), shutil.copytree(after(1), tmp_path / "own")

    def refuse(event):
        if event not in ("os.remove", "os.rmdir"):  # unlike permissions, this stops root too
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    with before_each_change(exp, refuse):
        assert set(states(cli, exp).values()) == {"done"}
        cli("decode", own, "--model", exp)
        assert "the score is not saved" in cli("score", exp).err
        assert cli("score", exp, "--json")["errors"] == cli("score", own, "--json")["errors"]
        assert "work in a copy" in cli("decode", exp, "--beam", "2", status=1).err


def test_a_read_only_installation_keeps_kernels_only_where_no_one_else_can_write(tmp_path, monkeypatch):
    package, access = Path(cache.__file__).parent, os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != package and access(path, mode))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setitem(sys.modules, "numba", None)

    def place(user_cache):
        monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: user_cache)
        cache.place_kernel_cache()
        return Path(os.environ.pop("NUMBA_CACHE_DIR"))

    assert place(tmp_path / "home") == tmp_path / "home/kernels"
    usual = place(Path(os.devnull))
    assert usual.parent == tmp_path
    assert place(Path("~/.cache")) == usual
    usual.chmod(0o777)
    assert place(Path(os.devnull)) != usual


def test_a_file_is_replaced_whole_through_its_link_and_keeps_its_permissions(tmp_path):
    file, link, plain = tmp_path / ("x" * 255), tmp_path / "link", tmp_path / "plain"
    link.symlink_to(file)
    plain.touch()
    versions = [bytes([number]) * 100_000 for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: write_atomically(link, content), versions))
    assert file.read_bytes() in versions
    assert file.stat().st_mode == plain.stat().st_mode
    file.chmod(0o600)
    write_atomically(link, b"private")
    with files_of_at_most(10), pytest.raises(OSError, match="link"):
        write_atomically(link, versions[0])
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"private", 0o600)
    assert set(tmp_path.iterdir()) == {file, link, plain}


def test_standard_output_is_written_to_and_not_replaced(tmp_path):
    program = "import asrkit.formats.atomic as a; a.write_atomically(a.Path('/dev/stdout'), b'second')"
    (log := tmp_path / "log").write_text("first ")
    with log.open("a") as output:
        subprocess.run([sys.executable, "-c", program], stdout=output, check=True)
    assert log.read_text() == "first second"
