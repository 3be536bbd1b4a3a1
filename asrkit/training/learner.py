"""The network as training sees it: the model, and a second head that reads phones off an inner layer.

Words and letters that sound alike share little else, so asking for their phones teaches rare ones from common ones.
"""

import copy
import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.ctc.loss import utterance_losses
from asrkit.ctc.targets import Targets
from asrkit.models.acoustic import AcousticModel
from asrkit.training.examples import Example

_MOST_INPUT_CHANNELS = 3  # features, deltas and delta-deltas


class Learner(nn.Module):
    def __init__(self, model: AcousticModel, phones: int = 0) -> None:
        """`phones` counts their blank too. With none there is no second head."""
        super().__init__()
        self.model, self.phone_head, width = model, None, model.encoder.inner_width
        if phones:
            output = nn.Linear(width, phones)
            output.bias.data[0] = math.log(phones)
            self.phone_head = nn.Sequential(nn.LayerNorm(width), output).to(model.device)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logits of the model's outputs, and those of the phones."""
        *_, inner, last = self.model.encoded(features, lengths)
        return self.model.head(last), self.phone_head(inner) if self.phone_head else None

    def twin(self) -> Learner:
        """With the very same weights, but statistics of its own, so that both can run at once."""
        model = self.model
        shared = chain(self.parameters(), [model.config, model.units, model.topology, model.pretrained])
        return copy.deepcopy(self, {id(item): item for item in shared})

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that mix many learned features into many others: neither heads nor filters of one channel."""
        weights = chain(self.model.front_end.parameters(), self.model.encoder.parameters())
        return [tensor for tensor in weights if tensor.dim() > 1 and tensor.shape[1] > _MOST_INPUT_CHANNELS]


def phone_loss(logits: Tensor, lengths: Tensor, examples: Sequence[Example]) -> Tensor:
    """CTC's, summed over the utterances whose phones are known and fit their frames."""
    phones = [np.empty(0, np.int64) if example.phones is None else example.phones for example in examples]
    targets = Targets(np.concatenate(phones, dtype=np.int64), np.array(list(map(len, phones))), lengths.numpy(), 0)
    losses = utterance_losses(logits.transpose(0, 1), targets, from_logits=True).values
    known = torch.tensor([example.phones is not None for example in examples]).to(losses.device, non_blocking=True)
    return losses.where(known & (losses != torch.inf), 0.0).sum()
