"""Each topology against its paths, enumerated from its definition by trying every duration of every state."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asrkit import BeamDecoder
from asrkit.ctc.graph_loss import graph_losses
from asrkit.ctc.topology import Topology
from asrkit.ctc.viterbi import viterbi
from asrkit.search.best_path import best_path

LABELS = (1, 2)
SHAPES = [
    ("standard", 2, False),
    ("blank_per_symbol", 2, False),
    ("no_blank", 2, False),
    ("no_blank", 2, True),
    ("sub_units", 2, False),
    ("sub_units", 2, True),
    ("sub_units", 3, True),
]
each_topology = pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: "-".join(map(str, shape)))
seeds, transcripts = st.integers(0, 10_000), st.lists(st.sampled_from(LABELS), max_size=3)


def states_of(labels, kind, sub_units, silence):
    """(column, fewest frames, place in the transcript or None), in order."""
    if kind in ("standard", "blank_per_symbol"):
        states = [(0, 0, None)]
        for place, label in enumerate(labels):
            repeats = list(labels[place + 1 : place + 2]) == [label]
            states += [(label, 1, place), (0 if kind == "standard" else len(LABELS) + label, int(repeats), None)]
        return states
    size = sub_units if kind == "sub_units" else 1
    states = [
        (silence + (label - 1) * size + step, 1, place) for place, label in enumerate(labels) for step in range(size)
    ]
    return [(0, 0, None)] * silence + states + [(0, 0, None)] * (silence and bool(labels))


def paths_of(states, frames):
    if not states:
        yield from [[]] * (frames == 0)
        return
    for duration in range(states[0][1], frames + 1):
        yield from ([states[0]] * duration + rest for rest in paths_of(states[1:], frames - duration))


def score_of(path, scores):
    return scores[list(range(len(path))), [column for column, _, _ in path]].sum()


def random_scores(seed, frames, topology):
    return np.random.default_rng(seed).normal(0, 2, (frames, topology.outputs))


def labellings(shape, scores, penalty):
    """Every transcript that decoding can tell apart, with the scores of its paths."""
    for length in range(len(scores) + 1):
        for labels in itertools.product(LABELS, repeat=length):
            if shape[0] == "no_blank" and any(a == b for a, b in itertools.pairwise(labels)):
                continue
            if paths := list(paths_of(states_of(labels, *shape), len(scores))):
                yield labels, [score_of(path, scores) - penalty * length for path in paths]


@each_topology
@given(seeds, st.lists(st.tuples(transcripts, st.integers(1, 7)), min_size=1, max_size=3))
def test_the_loss_and_its_gradient_sum_over_every_path(shape, seed, batch):
    topology = Topology(3, 0, *shape)
    batch = [(labels, frames) for labels, frames in batch if labels or topology.has_filler] or [([1], 3)]
    scores = torch.tensor(np.stack([random_scores(seed + n, 7, topology) for n in range(len(batch))])).requires_grad_()
    graphs = [topology.graph(np.array(labels, dtype=np.int64)) for labels, _ in batch]
    losses = graph_losses(scores, [frames for _, frames in batch], graphs)
    for n, (labels, frames) in enumerate(batch):
        totals = [score_of(path, scores[n]) for path in paths_of(states_of(labels, *shape), frames)]
        assert bool(totals) == (frames >= topology.frames_needed(np.array(labels)))
        if not totals:
            assert losses[n] == torch.inf
            continue
        expected = -torch.stack(totals).logsumexp(0)
        torch.testing.assert_close(losses[n], expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(loss, scores, retain_graph=True) for loss in (losses[n], expected))
        )


@each_topology
@given(seeds, transcripts.filter(bool), st.integers(1, 7))
def test_alignment_is_the_best_of_every_path(shape, seed, labels, frames):
    topology = Topology(3, 0, *shape)
    scores, paths = random_scores(seed, frames, topology), list(paths_of(states_of(labels, *shape), frames))
    graph = topology.graph(np.array(labels))
    (score, states), best = viterbi(scores, graph), max((score_of(path, scores) for path in paths), default=-np.inf)
    assert score == pytest.approx(best)
    assert bool(paths) == (frames >= topology.frames_needed(np.array(labels)))
    tied = [[(column, place) for column, _, place in path] for path in paths if score_of(path, scores) > best - 1e-9]
    places = [None if place < 0 else place for place in graph.positions[states]]
    assert not paths or list(zip(graph.tokens[states], places, strict=True)) in tied


@each_topology
@given(seeds, st.integers(1, 5), st.sampled_from([0.0, 1.5]))
def test_best_path_and_unpruned_prefix_search_are_exact(shape, seed, frames, penalty):
    topology = Topology(3, 0, *shape, label_penalty=penalty)
    scores = random_scores(seed, frames, topology) - 8  # near zero they could pass for probabilities, and be refused
    expected = dict(labellings(shape, scores, penalty))
    sums = {labels: np.logaddexp.reduce(totals) for labels, totals in expected.items()}
    hypotheses = BeamDecoder("012", beam=1000, topology=topology).decode(scores)
    assert {tuple(map(int, found.text)): found.score for found in hypotheses} == pytest.approx(sums, abs=1e-4)
    assert [found.score for found in hypotheses] == pytest.approx(sorted(sums.values(), reverse=True), abs=1e-4)

    labels, spans, score = best_path(scores, topology)
    assert tuple(labels) == max(expected, key=lambda labels: max(expected[labels]), default=())
    assert score == pytest.approx(max(map(max, expected.values()), default=-np.inf))
    assert len(spans) == len(labels)


@each_topology
@given(seeds)
def test_the_narrowest_beam_finds_a_planted_path_with_its_frames(shape, seed):
    topology, random = Topology(3, 0, *shape), np.random.default_rng(seed)
    labels = [1, 2, 1] if shape[0] == "no_blank" else random.choice(LABELS, 4).tolist()
    path = [state for state in states_of(labels, *shape) for _ in range(state[1] + random.integers(3))]
    scores = random_scores(seed, len(path), topology) / 4 + 12 * np.eye(topology.outputs)[[state[0] for state in path]]
    places = [state[2] for state in path]
    expected = [(str(label), places.index(at), places.index(at) + places.count(at)) for at, label in enumerate(labels)]
    assert [word[:3] for word in BeamDecoder("012", beam=1, topology=topology).decode(scores)[0].words] == expected


def test_a_large_vocabulary_decodes_through_the_junction():
    topology, labels = Topology(1000, kind="sub_units"), [999, 300, 300, 1]
    scores = np.random.default_rng(0).normal(size=(8, topology.outputs))
    scores[np.arange(8), [2 * (label - 1) + step for label in labels for step in (0, 1)]] += 20
    assert best_path(scores, topology).labels == labels
