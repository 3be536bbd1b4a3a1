"""The full-sum loss over any graphs. The sums run on the CPU, whatever device holds the scores."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from asrkit.ctc.forward_backward import add_token_occupancy
from asrkit.ctc.graph import Graph
from asrkit.ctc.torch_threads import run_all


def graph_losses(scores: Tensor, frame_counts: Sequence[int], graphs: Sequence[Graph]) -> Tensor:
    """Minus the log of each utterance's summed path scores, for finite scores (utterances, frames, tokens)."""
    on_host = scores.contiguous().numpy(force=True)
    totals, occupancies = np.empty(len(graphs), dtype=on_host.dtype), np.zeros_like(on_host)

    def sum_paths(n: int) -> None:
        totals[n] = add_token_occupancy(on_host[n, : frame_counts[n]], graphs[n], occupancies[n])

    run_all([partial(sum_paths, n) for n in range(len(graphs))])
    # The gradient of a total is the occupancy. This term is zero, and has that gradient.
    carrier = (torch.from_numpy(occupancies).to(scores.device) * (scores - scores.detach())).sum(dim=(1, 2))
    return -torch.from_numpy(totals).to(scores.device) - carrier
