"""Back-off models by their definition: a dictionary from n-grams to (log10 probability, back-off weight)."""

import itertools
import math

import numpy as np


def word_score(model, history, word):
    if (*history, word) in model:
        return model[(*history, word)][0]
    return model.get(history, (0, 0))[1] + word_score(model, history[1:], word)


def sentence_score(model, words):
    """Natural log, from <s> to </s>."""
    order, known = max(map(len, model)), ["<s>", *(word if (word,) in model else "<unk>" for word in words), "</s>"]
    scores = (word_score(model, tuple(known[max(0, at - order + 1) : at]), known[at]) for at in range(1, len(known)))
    return math.log(10) * sum(scores)


def random_model(seed, words, order, closed=False):
    """Pruned at random. Unless it is closed, an n-gram's prefix and suffix may be missing."""
    random, model = np.random.default_rng(seed), {}
    for length in range(1, order + 1):
        for ngram in itertools.product(["<s>", *words, "<unk>", "</s>"], repeat=length):
            possible = "<s>" not in ngram[1:] and "</s>" not in ngram[:-1]
            is_supported = not closed or (ngram[:-1] in model and ngram[1:] in model)
            if length == 1 or (possible and is_supported and (random.random() < 0.5 or len(set(ngram)) == 1)):
                backoff = round(random.uniform(-1, 0.3), 4) * (length < order and random.random() < 0.7)
                model[ngram] = round(random.uniform(-2, -0.1), 4), backoff
    return model


def arpa_text(model):
    orders = {length: [ngram for ngram in model if len(ngram) == length] for length in sorted(set(map(len, model)))}
    lines = ["\\data\\", *(f"ngram {length}={len(ngrams)}" for length, ngrams in orders.items())]
    for length, ngrams in orders.items():
        lines += ["", f"\\{length}-grams:"]
        lines += [f"{model[n][0]}\t{' '.join(n)}" + (f"\t{model[n][1]}" if model[n][1] else "") for n in ngrams]
    return "\n".join([*lines, "", "\\end\\", ""])


def write_model(path, model):
    path.write_text(arpa_text(model), encoding="utf-8")
    return path


def read_model(path):
    rows = [line.split("\t") for line in path.read_text("utf-8").splitlines() if "\t" in line]
    return {tuple(words.split(" ")): (float(score), float(*backoff)) for score, words, *backoff in rows}
