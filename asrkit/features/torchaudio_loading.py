"""The one place that imports torchaudio, which fails to load beside a torch of another build."""

import shlex
import sys
from types import ModuleType
lazy from importlib import metadata

lazy import torch

from asrkit.errors import AsrkitError


class TorchaudioError(AsrkitError):
    """The installation's fault, so there is no use in trying the next file."""


def _torch_build() -> str:
    """Its name on PyTorch's index."""
    if torch.version.cuda:
        return "cu" + torch.version.cuda.replace(".", "")
    return "rocm" + ".".join(torch.version.hip.split(".")[:2]) if torch.version.hip else "cpu"


def load_torchaudio() -> ModuleType:
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:
        installed = next((found.version for found in metadata.distributions(name="torchaudio")), "(not installed)")
        cause = str(error).strip().partition("\n")[0]
        raise TorchaudioError(
            f"torchaudio {installed} does not load beside torch {torch.__version__}: {cause}\n"
            "The two must be built for the same hardware. Install the torchaudio that matches this torch:\n"
            f"  {shlex.quote(sys.executable)} -m pip install --force-reinstall --no-deps torchaudio "
            f"--index-url https://download.pytorch.org/whl/{_torch_build()}"
        ) from error
    module: ModuleType = torchaudio
    return module
