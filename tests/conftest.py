import json
import os
import shutil
import sys
import uuid
from pathlib import Path

import platformdirs
import pytest
import torch
from hypothesis import settings
from tones import TINY_MODEL, write_tone_corpus

from asrkit.cli.main import main
from asrkit.config import load_config
from asrkit.corpora.demo import DEMO_ARCHIVE
from asrkit.corpora.folder import read_folder
from asrkit.stages.prep import prepare
from asrkit.stages.train import train

REPOSITORY = Path(__file__).parent.parent
TEST_DATA = Path(os.environ.get("ASRKIT_TEST_DATA", REPOSITORY.parent / "shared" / "data"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    """In place of the user's."""
    directory = tmp_path_factory.getbasetemp() / "cache" / uuid.uuid4().hex
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: directory)
    return directory


@pytest.fixture(scope="session")
def real_data():
    """Gives a corpus of real speech by name, or None where it is absent."""

    def find(name):
        if (TEST_DATA / name).is_dir():
            return TEST_DATA / name
        if os.environ.get("ASRKIT_REQUIRE_TEST_DATA"):
            pytest.fail(f"{TEST_DATA / name} is required, and missing")
        return None

    return find


@pytest.fixture(scope="session")
def demo_corpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo_corpus")
    shutil.unpack_archive(DEMO_ARCHIVE, directory)
    return directory


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process, and checks its exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["asrkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == status, output.err
        return json.loads(output.out) if "--json" in arguments and status == 0 else output

    return run


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    write_tone_corpus(root / "tones")
    prepare(read_folder(root / "tones"), root / "tones", root / "exp")
    train(root / "exp", load_config(None, TINY_MODEL), "default", "cpu")
    return root / "exp"


@pytest.fixture
def trained(trained_once, tmp_path):
    """A copy of an experiment on the tone corpus, with a character model that has learned it."""
    return shutil.copytree(trained_once, tmp_path / "exp")
