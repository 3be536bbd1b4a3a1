"""`forced_align`'s own kernel, against the general Viterbi and torchaudio's."""

import numpy as np
import pytest
import torch
import torchaudio

import asrkit
from asrkit.ctc.topology import Topology
from asrkit.ctc.viterbi import viterbi


def planted(random, frames, labels, vocabulary, wrong=0.0, peak=10.0):
    """Scores with a spike for each target, of which a share are for another label."""
    targets, path = random.integers(1, vocabulary, labels), np.zeros(frames, int)
    places = 2 * np.sort(random.choice(frames // 2, labels, replace=False))
    path[places] = np.where(random.random(labels) < wrong, random.integers(0, vocabulary, labels), targets)
    logits = random.normal(size=(frames, vocabulary)) + peak * np.eye(vocabulary)[path]
    return torch.from_numpy(logits).log_softmax(1).float().numpy(), targets, path


def assert_best(log_probs, targets):
    best = viterbi(log_probs, Topology(log_probs.shape[1]).graph(targets))[0]
    if best == -np.inf:
        with pytest.raises(ValueError, match=r"probability zero|frames"):
            asrkit.forced_align(log_probs, targets)
        return
    found = asrkit.forced_align(log_probs, targets)
    assert found.score == pytest.approx(best, abs=1e-6)
    assert log_probs[np.arange(len(log_probs)), found.path].sum(dtype=np.float64) == pytest.approx(best, abs=1e-6)
    assert [label for label in found.path[np.diff(found.path, prepend=0) != 0] if label] == targets.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_pruning_never_loses_the_best_path(seed):
    random = np.random.default_rng(seed)
    frames = random.integers(900, 1800)
    log_probs, targets, _ = planted(
        random,
        frames,
        random.integers(150, frames // 2),
        random.integers(2, 9),
        *random.choice([(0.05, 9), (0.5, 20), (0, 0)]),
    )
    if seed % 4 == 1:  # text that was never said, at the end, where a search has long since narrowed
        targets = np.append(targets, random.integers(1, log_probs.shape[1], random.integers(frames // 2)))
    if seed % 4 == 2:  # speech with no text
        targets = targets[len(targets) // 3 :]
    if seed % 3 == 0:
        log_probs[random.random(log_probs.shape) < random.choice([0.001, 0.1])] = -np.inf
    assert_best(log_probs, targets)


def test_a_path_that_needs_every_frame():
    log_probs = planted(np.random.default_rng(0), 801, 10, 3)[0]
    assert_best(log_probs, np.ones(401, int))
    assert_best(log_probs, np.arange(801) % 2 + 1)
    assert_best(log_probs, np.ones(402, int))


def test_it_agrees_with_torchaudio():
    log_probs, targets, _ = planted(np.random.default_rng(1), 1500, 400, 30, wrong=0.2)
    expected = torchaudio.functional.forced_align(torch.from_numpy(log_probs)[None], torch.from_numpy(targets)[None])[0]
    assert asrkit.forced_align(log_probs, targets).path.tolist() == expected[0].tolist()


def test_an_hour_comes_back_as_planted():
    log_probs, targets, path = planted(np.random.default_rng(2), 180_000, 50_000, 32, peak=14)
    assert np.array_equal(asrkit.forced_align(log_probs, targets).path, path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_any_precision_and_layout(dtype):
    log_probs, targets, path = planted(np.random.default_rng(3), 40, 8, 5)
    transposed = torch.from_numpy(log_probs.T.copy()).to(dtype).T
    assert np.array_equal(asrkit.forced_align(transposed, torch.tensor(targets, dtype=torch.int32)).path, path)


@pytest.mark.parametrize(("targets", "blank"), [([0], 0), ([3], 0), ([-1], 0), ([1], 3)])
def test_a_target_that_is_no_label_is_refused(targets, blank):
    with pytest.raises(ValueError, match="blank"):
        asrkit.forced_align(np.zeros((4, 3)), targets, blank)


def test_a_target_that_is_no_whole_number_is_refused():
    with pytest.raises(ValueError, match="whole numbers"):
        asrkit.forced_align(np.zeros((4, 3)), [1.5])
