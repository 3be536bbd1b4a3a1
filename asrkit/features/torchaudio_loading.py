"""The one place that imports torchaudio, which fails to load beside a torch of another build."""

import shlex
import sys
from types import ModuleType
lazy from importlib import metadata

lazy import torch

from asrkit.errors import AsrkitError


class TorchaudioError(AsrkitError):
    """The installation's fault, so there is no use in trying the next file."""


def load_torchaudio() -> ModuleType:
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:
        installed = next((found.version for found in metadata.distributions(name="torchaudio")), "(not installed)")
        cause = str(error).strip().partition("\n")[0]
        raise TorchaudioError(
            f"torchaudio {installed} does not load beside torch {torch.__version__}: {cause}\n"
            "The two must be built for the same hardware. Install them together, which gives a matching pair:\n"
            f"  {shlex.quote(sys.executable)} -m pip install --force-reinstall torch torchaudio\n"
            "For a CPU-only or other special build, add the --index-url that you took torch from."
        ) from error
    module: ModuleType = torchaudio
    return module
