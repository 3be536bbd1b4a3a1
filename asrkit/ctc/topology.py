"""A topology says which frame-by-frame paths spell a transcript. It is a table of each label's states."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from asrkit.ctc.graph import JUNCTION, Graph, Integers, chain_graph, unweighted_graph
from asrkit.records import TopologyKind


@dataclass(frozen=True)
class Topology:
    """A label is `required` states in order, and then perhaps a filler, which a path may skip.

    With blanks, the filler is the shared blank or the label's own. Without them it is silence, if there is any,
    and nothing may follow it. Either way the blank's own filler may open the utterance.
    """

    vocabulary: int  # labels, the blank among them
    blank: int = 0
    kind: TopologyKind = "standard"
    sub_units: int = 2
    silence: bool = False
    label_penalty: float = 0.0  # nats that decoding charges a label. A given transcript's paths all pay the same.

    @property
    def required(self) -> int:
        return self.sub_units if self.kind == "sub_units" else 1

    @property
    def has_blanks(self) -> bool:
        return self.kind in ("standard", "blank_per_symbol")

    @property
    def has_filler(self) -> bool:
        return self.has_blanks or self.silence

    @cached_property
    def labels(self) -> Integers:
        return np.delete(np.arange(self.vocabulary), self.blank)

    @cached_property
    def columns(self) -> Integers:
        """(vocabulary, states of a label): the column of the scores that each state emits."""
        columns = np.zeros((self.vocabulary, self.required + self.has_filler), dtype=np.int64)
        if self.has_blanks:
            columns[:] = self.blank
            columns[self.labels, 0] = self.labels
            if self.kind == "blank_per_symbol":
                columns[self.labels, 1] = self.vocabulary + np.arange(len(self.labels))
        else:
            states = np.arange(len(self.labels) * self.required).reshape(-1, self.required)
            columns[self.labels, : self.required] = self.silence + states
        return columns

    @cached_property
    def outputs(self) -> int:
        """How many scores a frame has."""
        return int(self.columns.max()) + 1

    @cached_property
    def label_of_column(self) -> Integers:
        """(outputs,): a filler's is the blank."""
        owners = np.full(self.outputs, self.blank)
        owners[self.columns[self.labels, : self.required]] = self.labels[:, None]
        return owners

    def frames_needed(self, labels: Integers) -> int:
        return frames_needed(labels) if self.has_blanks else len(labels) * self.required

    def graph(self, labels: Integers) -> Graph:
        """The paths that spell the labels."""
        if not (len(labels) or self.has_filler):
            raise ValueError("the transcript is empty, and the topology has neither blank nor silence")
        tokens = self.columns[labels, : self.required + self.has_blanks]
        positions = np.where(np.arange(tokens.shape[1]) < self.required, np.arange(len(labels))[:, None], -1)
        before = self.columns[self.blank, self.required :]
        after = before[: int(len(labels) > 0 and not self.has_blanks)]
        return chain_graph(
            np.concatenate([before, tokens.ravel(), after]),
            np.concatenate([np.full(len(before), -1), positions.ravel(), np.full(len(after), -1)]),
        )

    @property
    def favours_no_path(self) -> bool:
        return not self.label_penalty and (self.kind == "standard" or self.columns.shape[1] == 1)

    @cached_property
    def loop_graph(self) -> Graph:
        """The paths that spell anything. Labels meet at one junction, so arcs grow only as labels do."""
        tokens = self.columns[self.labels].ravel()
        steps = np.arange(len(tokens)) % self.columns.shape[1]
        final = steps >= self.required - 1
        continues = final & ((steps < self.required) | self.has_blanks)
        states, opening = np.arange(len(tokens)), self.columns[self.blank, self.required :]
        opening_states, junction = len(tokens) + np.arange(len(opening)), len(tokens) + len(opening)
        within = np.column_stack([states, np.where(steps, states - 1, junction)]).ravel()
        into_junction = np.concatenate([states[continues], opening_states])
        only_opening = np.append(np.ones(len(opening), dtype=np.bool_), False)
        graph = unweighted_graph(
            tokens=np.concatenate([tokens, opening, [JUNCTION]]),
            positions=np.full(junction + 1, -1),
            initial=np.concatenate([steps == 0, only_opening]),
            final=np.concatenate([final, only_opening]),
            arc_counts=np.concatenate([np.full(len(states), 2), np.full(len(opening), 1), [len(into_junction)]]),
            sources=np.concatenate([within, opening_states, into_junction]),
        )
        graph.weights[graph.sources == junction] -= self.label_penalty
        graph.initial[states] -= self.label_penalty
        return graph


def frames_needed(labels: ArrayLike) -> int:
    """The shortest path through the standard graph: a frame a label, and a blank between equal ones."""
    labels = np.asarray(labels)
    return len(labels) + int(np.count_nonzero(labels[1:] == labels[:-1]))


def check_labels(labels: Integers, vocabulary: int, blank: int) -> None:
    """The kernels index without bounds checks, so every public entry calls this first."""
    if not 0 <= blank < vocabulary:
        raise ValueError(f"blank is {blank}, but the scores have columns 0 to {vocabulary - 1}")
    wrong = labels[(labels < 0) | (labels >= vocabulary) | (labels == blank)]
    if len(wrong):
        raise ValueError(f"targets hold {wrong[0]}; each must be from 0 to {vocabulary - 1} and not the blank, {blank}")
