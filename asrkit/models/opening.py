"""Loading either kind of model for recognition."""

from pathlib import Path

import torch

from asrkit.errors import AsrkitError
from asrkit.models.interface import SpeechModel
from asrkit.models.pretrained.files import PublishedFiles
from asrkit.records import Precision
lazy from asrkit.models.acoustic import load_model
lazy from asrkit.models.pretrained.published import PublishedModel


def open_model(source: Path | PublishedFiles, device: torch.device, precision: Precision = "auto") -> SpeechModel:
    """Each kind's code is imported only if it is needed."""
    if isinstance(source, PublishedFiles):
        return PublishedModel(source, device, precision)
    model = load_model(source, device)
    if model.pretrained:
        model.pretrained.precision = precision
    elif precision not in ("auto", "float32"):
        raise AsrkitError(f"{source} runs in float32; only pretrained networks have other precisions")
    return model
