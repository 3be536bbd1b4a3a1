"""Viterbi and best path, against every path enumerated."""

import itertools

import numpy as np
import pytest
import torch
from enumeration import collapse, path_score, paths_spelling
from hypothesis import given
from hypothesis import strategies as st

import asrkit
from asrkit.ctc.forward_backward import forward_backward
from asrkit.ctc.graph import Graph
from asrkit.ctc.topology import Topology
from asrkit.ctc.viterbi import viterbi
from asrkit.search.best_path import best_path

seeds = st.integers(0, 10_000)


def random_log_probs(seed, frames, vocabulary):
    return np.log(np.random.default_rng(seed).dirichlet(np.full(vocabulary, 0.5), frames)).reshape(frames, vocabulary)


@given(seeds, st.integers(0, 6), st.integers(0, 2), st.lists(st.integers(1, 2), max_size=3))
def test_forced_align_finds_the_best_path(seed, frames, blank, offsets):
    log_probs, labels = random_log_probs(seed, frames, 3), [(blank + offset) % 3 for offset in offsets]
    paths = paths_spelling(labels, frames, 3, blank)
    if not paths:
        with pytest.raises(ValueError, match="frames"):
            asrkit.forced_align(log_probs, labels, blank)
        return
    best = max(paths, key=lambda path: path_score(log_probs, path))
    result = asrkit.forced_align(log_probs, labels, blank)
    assert tuple(result.path) == best
    assert result.score == pytest.approx(path_score(log_probs, best))
    assert [result.path[span.start] for span in result.spans] == labels


def test_a_planted_path_comes_back_from_a_tensor():
    path = [0, 3, 3, 0, 3, 1, 1, 1, 0, 0, 2]
    logits = torch.randn(len(path), 4) + 20 * torch.eye(4)[path]
    result = asrkit.forced_align(logits.requires_grad_().log_softmax(1), torch.tensor([3, 3, 1, 2]))
    assert result.path.tolist() == path
    assert [span[:2] for span in result.spans] == [(1, 3), (4, 5), (5, 8), (10, 11)]


@pytest.mark.parametrize("value", [-np.inf, np.nan])
def test_forced_align_refuses_when_no_path_has_a_score(value):
    with pytest.raises(ValueError, match="probability zero"):
        asrkit.forced_align(np.array([[0.0, value]] * 3), [1])


@given(seeds)
def test_the_kernels_serve_any_weighted_graph(seed):
    random, states, frames = np.random.default_rng(seed), 3, 4
    weights = np.where(random.random((states, states)) < 0.7, random.normal(size=(states, states)), -np.inf)
    np.fill_diagonal(weights, -0.5)  # weights[to, from]
    allowed, tokens = np.isfinite(weights), random.integers(0, 2, states)
    initial, final = random.normal(size=(2, states))
    first_arc = np.concatenate([[0], allowed.sum(1).cumsum()])
    graph = Graph(tokens, np.arange(states), initial, final, first_arc, allowed.nonzero()[1].copy(), weights[allowed])
    scores = random.normal(size=(frames, 2))

    paths = np.array(list(itertools.product(range(states), repeat=frames)))
    totals = initial[paths[:, 0]] + final[paths[:, -1]] + weights[paths[:, 1:], paths[:, :-1]].sum(1)
    totals += scores[np.arange(frames), tokens[paths]].sum(1)
    total, occupancy = forward_backward(scores, graph)
    assert total == pytest.approx(np.logaddexp.reduce(totals))
    np.testing.assert_allclose(occupancy, np.tensordot(np.exp(totals - total), np.eye(states)[paths], 1), atol=1e-12)
    score, path = viterbi(scores, graph)
    assert score == pytest.approx(totals.max())
    assert totals[paths.tolist().index(path.tolist())] == pytest.approx(totals.max())


def test_the_best_path_need_not_spell_the_best_labelling():
    log_probs = np.log([[0.6, 0.4], [0.6, 0.4]])
    assert best_path(log_probs, Topology(2))[0] == []
    best = asrkit.BeamDecoder("_a", beam=2).decode(log_probs)[0]
    assert (best.text, best.score) == ("a", pytest.approx(np.log(0.64)))


@given(seeds, st.integers(0, 30), st.integers(0, 2))
def test_best_path_merges_repeats_and_drops_blanks(seed, frames, blank):
    log_probs = random_log_probs(seed, frames, 3)
    assert best_path(log_probs, Topology(3, blank))[0] == collapse(log_probs.argmax(1), blank)
