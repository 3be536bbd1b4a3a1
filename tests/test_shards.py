"""`--shard`: the merged result is one job's, byte for byte, and nothing passes for finished before that."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import filelock
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_published import write_published
from tones import TINY_MODEL

from asrkit.features.store import FeatureStore
from asrkit.shards import Shard, even_runs
from asrkit.stage_record import new_record, read_record
from asrkit.stages.sharding import produce_shard


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != "stage.json")
    return {path.relative_to(directory): path.read_bytes() for path in files if path.suffix != ".lock"}


@given(st.lists(st.floats(0, 30), max_size=40), st.integers(1, 9))
def test_runs_hold_each_item_once_and_are_even(sizes, count):
    runs = even_runs(range(len(sizes)), sizes, count)
    assert [item for run in runs for item in run] == list(range(len(sizes)))
    assert max(sum(sizes[item] for item in run) for run in runs) <= sum(sizes) / count + max(sizes, default=0) + 1e-9


@pytest.mark.parametrize(
    "command",
    [
        ["features", "features.kind=mfcc"],
        ["features", "features.storage=float16"],
        ["decode", "--set", "train"],
        ["decode", "--set", "train", "--lm", "words3"],
        ["features", "-c", "pretrained", "pretrained.encoder=PUBLISHED"],
        ["decode", "--set", "train", "--model", "PUBLISHED"],
        ["align", "--set", "train"],
    ],
    ids=" ".join,
)
def test_shards_merge_to_one_jobs_result_without_a_lock(cli, trained, tmp_path, monkeypatch, command):
    monkeypatch.setattr("asrkit.shards.GROUP_SECONDS", 15)
    monkeypatch.setattr("asrkit.models.acoustic._BATCH_SECONDS", {"cpu": 8.0, "cuda": 8.0})
    stage, *options = (word.replace("PUBLISHED", str(tmp_path / "model")) for word in command)
    write_published(tmp_path / "model")
    cli("lm", trained)
    shutil.rmtree(trained / "features")
    alone = shutil.copytree(trained, tmp_path / "alone")
    whole = cli(stage, alone, *options, "--json")

    monkeypatch.delattr(filelock, "FileLock")
    for number in np.random.default_rng(0).permutation(5) + 1:
        merged = cli(stage, trained, *options, "--shard", f"{number}/5", "--json")
    assert merged | {"output": None} == whole | {"output": None}
    assert contents(trained / stage) == contents(alone / stage) != {}
    assert cli(stage, trained, *options, "--shard", "1/5", "--json")["skipped"]


def test_each_shard_does_only_its_part(cli, trained):
    first = cli("features", trained, "features.kind=mfcc", "--set", "train", "--shard", "1/2").err
    assert 20 <= int(first.split(" for ")[1].split()[0]) <= 28  # of 48


def test_a_set_that_lacks_a_shard_is_refused(cli, trained):
    cli("features", trained, "features.kind=mfcc", "--shard", "2/3")
    assert "lacks the shards 1/3, 3/3" in cli("status", trained).out
    training = ["train", trained, *TINY_MODEL, "training.epochs=1", "features.kind=mfcc", "--name", "m"]
    assert "lacks the shards 1/3, 3/3" in cli(*training, status=1).err
    cli("features", trained, "features.kind=mfcc")
    assert "unfinished" not in cli("status", trained).out

    cli("decode", trained)
    assert cli("decode", trained, "--beam", "4", "--shard", "1/2", "--json")["shard"] == "1/2"
    assert "lacks the shards 2/2" in cli("score", trained, status=1).err
    assert cli("score", trained, "--run", "best-path", "--json")["errors"] == 0
    cli("decode", trained, "--beam", "4", "--shard", "2/2")
    assert cli("score", trained, "--json")["run"] == "beam4"
    assert cli("decode", trained, "--shard", "1/2", "--json")["skipped"]
    assert cli("score", trained, "--json")["run"] == "best-path"


def test_shards_of_another_model_are_not_merged(cli, trained):
    cli("decode", trained, "--shard", "1/2")
    cli("train", trained, *TINY_MODEL, "training.epochs=1", "--overwrite")
    assert cli("decode", trained, "--shard", "2/2", "--json")["shard"] == "2/2"


def test_two_jobs_may_both_merge(tmp_path):
    both = Barrier(2, timeout=30)

    def merge(parts, directory):
        text = "".join((part / "text").read_text() for part in parts)
        both.wait()
        (directory / "text").write_text(text)
        return {}

    def job(number, merge=merge):
        def fill(directory):
            return {"bytes": (directory / "text").write_text(str(number))}

        return produce_shard(tmp_path / "out", new_record("decode", {}, {}), Shard(number, 2), fill, merge)[0]

    job(1)
    with pytest.raises(ZeroDivisionError):  # as if it were killed
        job(2, lambda *_: 1 / 0)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(job, [1, 2])) == [tmp_path / "out"] * 2
    assert (tmp_path / "out/text").read_text() == "12"
    assert read_record(tmp_path / "out").stage == "decode"


@pytest.mark.parametrize("shard", ["0/4", "5/4", "1", "a/b", "1/0"])
def test_a_shard_is_counted_from_one(cli, trained, shard):
    assert "I/N" in cli("decode", trained, "--shard", shard, status=2).err


def test_half_precision_halves_the_store_and_keeps_three_digits(cli, trained):
    cli("features", trained, "features.storage=float16")
    full, half = trained / "features/fbank40/train", trained / "features/fbank40-float16/train"
    assert (full / "features.f32").stat().st_size == 2 * (half / "features.f16").stat().st_size
    exact, rounded = FeatureStore(full, 40), FeatureStore(half, 40, "float16")
    for key in exact.index:
        np.testing.assert_allclose(rounded[key], exact[key], rtol=2**-11, atol=1e-7)


def test_features_are_refused_before_they_would_fill_the_disk(cli, trained, monkeypatch):
    size = (trained / "features/fbank40/train/features.f32").stat().st_size
    shutil.rmtree(trained / "features")
    usage = shutil.disk_usage(trained)._replace(free=int(0.9 * size))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "features.storage=float16 needs half" in cli("features", trained, status=1).err
    assert not list(trained.rglob("features.f32"))
    estimate = cli("features", trained, "features.storage=float16").err.split("about ")[1].split(" kB")[0]
    assert 1000 * float(estimate) == pytest.approx(size / 2, rel=0.05)
