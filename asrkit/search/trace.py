"""Reading and tidying the lattice that a search leaves behind."""

import numpy as np
from numpy.typing import NDArray

from asrkit.kernels import Records, inlined, kernel
from asrkit.search.beam_state import JOIN, NODE, SCORED, WORD, Search

Nodes = NDArray[np.int32]


@inlined
def _mark(renumbered: Nodes, node: int) -> None:
    if node >= 0:
        renumbered[node] = 0


@kernel
def _number_living(search: Search, renumbered: Nodes) -> int:
    """`renumbered` is all -1, and one longer than the trace, so that it maps -1 to -1."""
    status, living = search.status[0], 0
    for index in range(status.entries):
        _mark(renumbered, search.entries[index].node)
    for index in range(status.nodes - 1, -1, -1):  # a node comes after those that it points to
        if renumbered[index] == 0:
            _mark(renumbered, search.trace[index].parent)
            _mark(renumbered, search.trace[index].item if search.trace[index].frame == JOIN else -1)
    for index in range(status.nodes):
        if renumbered[index] == 0:
            renumbered[index] = living
            living += 1
    return living


def with_more_room(search: Search) -> Search:
    """Move the nodes that the beam can still reach to a new trace. Hypotheses given out keep the old one."""
    status, renumbered = search.status[0], np.full(len(search.trace) + 1, -1, np.int32)
    living = _number_living(search, renumbered)
    frame_was_too_large = living == status["nodes"]
    trace = np.empty(max(len(search.trace) * (1 + frame_was_too_large), 3 * living), NODE)
    np.compress(renumbered[:-1] >= 0, search.trace, out=trace[:living])
    kept, entries = trace[:living], search.entries[: status["entries"]]
    joins = kept["frame"] == JOIN
    kept["parent"], kept["item"][joins] = renumbered[kept["parent"]], renumbered[kept["item"][joins]]
    entries["node"], status["nodes"] = renumbered[entries["node"]], living
    return search._replace(trace=trace)


@kernel
def walk_back(trace: Records, node: int, nodes: Nodes) -> int:
    """Fill the end of `nodes` with those that lead to the node, in order, and return where they start."""
    start = len(nodes)
    while node >= 0:
        start -= 1
        nodes[start], node = node, trace[node].parent
    return start


@kernel
def read_path(
    trace: Records, nodes: Nodes, columns: Records, items: Nodes, spans: NDArray[np.float64]
) -> tuple[int, float, float]:
    """List a path's labels, each as its first column, and its words' ends, each as -2 - its place in the vocabulary.

    A label's row of `spans` (items, 3) gets its first frame, the frame after its last, and its summed score.
    Returns the number of items, the LM's score, and all that was added to the acoustic score.
    """
    count, label, last_frame, last_column = 0, 0, -2, -1
    lm_score, gain = 0.0, 0.0
    for index in nodes:
        node = trace[index]
        if node.frame in (WORD, SCORED):
            lm_score, gain = lm_score + node.score, gain + node.gain
        if node.frame == WORD:
            items[count] = -2 - node.item
            count += 1
        elif node.frame >= 0:
            if columns[node.item].starts and (node.item != last_column or node.frame != last_frame + 1):
                label, items[count], spans[count, 0], spans[count, 2] = count, node.item, node.frame, 0.0
                count += 1
            spans[label, 1] = node.frame + 1
            spans[label, 2] += node.score
            last_frame, last_column = node.frame, node.item
    return count, lm_score, gain
