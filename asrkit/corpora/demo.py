"""The synthetic demo corpus, which `scripts/make_demo_corpus.py` writes in TIMIT's layout."""

import io
import zipfile
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

DEMO_ARCHIVE = Path(__file__).with_name("demo.zip")


def example_speech(count: int) -> list[NDArray[np.float32]]:
    """Utterances at 16 kHz, spread over the voices."""
    with zipfile.ZipFile(DEMO_ARCHIVE) as archive:
        names = [name for name in archive.namelist() if name.endswith(".OPUS")]
        chosen = names[:: len(names) // count][:count]
        return [soundfile.read(io.BytesIO(archive.read(name)), dtype="float32")[0] for name in chosen]
