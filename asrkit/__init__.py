"""Speech recognition with CTC. The public functions load on first use, so importing asrkit is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asrkit.alignment.aligner import Aligner
    from asrkit.ctc.forced_align import forced_align
    from asrkit.ctc.loss import ctc_loss
    from asrkit.errors import AsrkitError
    from asrkit.features.spectral import fbank
    from asrkit.recognition.recognizer import Recognizer
    from asrkit.search.decoder import BeamDecoder
    from asrkit.search.language_model import load_lm

__version__ = "0.1.0"
__all__ = ["Aligner", "AsrkitError", "BeamDecoder", "Recognizer", "ctc_loss", "fbank", "forced_align", "load_lm"]

_MODULES = {
    "Aligner": "alignment.aligner",
    "AsrkitError": "errors",
    "BeamDecoder": "search.decoder",
    "Recognizer": "recognition.recognizer",
    "ctc_loss": "ctc.loss",
    "fbank": "features.spectral",
    "forced_align": "ctc.forced_align",
    "load_lm": "search.language_model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'asrkit' has no attribute {name!r}")
    import_module("asrkit.cache").place_kernel_cache()
    globals()[name] = getattr(import_module(f"asrkit.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
