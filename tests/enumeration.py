"""CTC by its definition: every path, one at a time."""

import itertools

import torch


def collapse(path, blank):
    return [token for token, _ in itertools.groupby(path) if token != blank]


def paths_spelling(labels, frames, vocabulary, blank):
    every_path = itertools.product(range(vocabulary), repeat=frames)
    return [path for path in every_path if collapse(path, blank) == list(labels)]


def path_score(scores, path):
    return scores[range(len(path)), list(path)].sum()


def enumerated_loss(scores, labels, blank):
    totals = [path_score(scores, path) for path in paths_spelling(labels, *scores.shape, blank)]
    return -torch.stack(totals).logsumexp(0) if totals else torch.tensor(torch.inf, dtype=scores.dtype)
