"""Speech recognition with CTC. The public functions load on first use, so importing asrkit is quick."""

from asrkit.cache import place_kernel_cache
lazy from asrkit.alignment.aligner import Aligner
lazy from asrkit.ctc.forced_align import forced_align
lazy from asrkit.ctc.loss import ctc_loss
lazy from asrkit.errors import AsrkitError
lazy from asrkit.features.spectral import fbank
lazy from asrkit.recognition.recognizer import Recognizer
lazy from asrkit.search.decoder import BeamDecoder
lazy from asrkit.search.language_model import load_lm

__version__ = "0.1.0"
__all__ = ["Aligner", "AsrkitError", "BeamDecoder", "Recognizer", "ctc_loss", "fbank", "forced_align", "load_lm"]

place_kernel_cache()
