"""How well each frame fits each part of each phone.

A part is a mixture of the prior's classes, times a Gaussian on cepstra. The Gaussians are fitted to the audio being
aligned, and so are the mixtures of phones that are not English.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from asrkit.alignment import prior
from asrkit.alignment.prior import CLASSES, GLOTTAL, PARTS, SILENCE
from asrkit.alignment.script import UNKNOWN_PHONE
from asrkit.ctc.graph import Integers
from asrkit.features.spectral import add_deltas, liftered_dct
from asrkit.features.store import Matrix
from asrkit.kernels import kernel_with
from asrkit.models.interface import Samples

PAUSE, ONSET = 0, 1  # parts that belong to no phone: silence, and the glottal catch before a vowel
LISTENED_SECONDS = 20  # by one thread at a time
_FIRST_PHONE = 2

_SYNONYMS = {"ah0": "ax", "ix": "ax", "axr": "er", "ux": "uw", "dx": "d", "hv": "hh", "el": "l", "em": "m", "en": "n"}
_LEAST_ENGLISH_SHARE = 0.95
_CEPSTRA = 13
_SHARE_POWER = 0.4  # of a class's share in training, by which its probability is divided
_PAUSE_GAIN, _SILENT_CLOSURE, _UNKNOWN_GAIN = 1.6, 0.5, 0.2  # weights in mixtures
_GAUSSIAN_WEIGHT, _UNKNOWN_SCORE = 0.6, -3.0  # an unknown sound has no Gaussian, and lies this far below the best
_PRIOR_FRAMES = 10  # a part with so many is halfway from what was expected to its own mean
_HALF_TRUSTED_FRAMES = 3000  # Gaussians that are fitted to few frames only repeat the alignment that they came from
# A letter of the IPA, or of most Latin spellings, tells roughly what kind of sound to expect.
_KINDS_OF_LETTERS = {
    "aeiouɑɐɒæɛɜəɘɪɨɔøœɵʊʉʌɯɤ": " ".join(prior.VOWELS),
    "mnŋɲɳɱ": "m n ng",
    "szʃʒʂʐɕʑ": "s z sh zh",
    "fvθðɸβχɣ": "f v th dh hh",
    "pbtdkgɡqʈɖɟ": "p b t d k g",
    "lɫʎɭ": "l",
    "wʋ": "w v",
}
_LETTER_SHARE = 0.9  # of what is expected of such a phone


class Evidence(NamedTuple):
    likelihoods: Matrix  # (frames, classes), to within a factor for each frame
    starts: Matrix  # (frames,) the log-odds that a phone starts there
    cepstra: Matrix  # (frames, coefficients)


def listen(waveforms: Sequence[Samples]) -> list[Matrix]:
    """The columns of each one's Evidence, side by side."""
    network, rows = prior.prior_network(), []
    for samples in waveforms:
        if not len(samples):
            rows.append(np.empty((0, CLASSES + 1), np.float32))
            continue
        features = torch.from_numpy(prior.input_features(samples))
        logits = network(features[None])[0]
        likelihoods = (logits[:, :CLASSES].log_softmax(dim=1) - _SHARE_POWER * network.log_shares).exp()
        cepstra = add_deltas((features @ torch.from_numpy(liftered_dct(features.shape[1], _CEPSTRA).T)).numpy(), 2)
        rows.append(np.hstack([likelihoods.numpy(), logits[:, CLASSES:].numpy(), cepstra]))
    return rows


@kernel_with(fastmath={"contract"})
def _product(left: Matrix, right: Matrix) -> Matrix:
    """BLAS would start threads of its own, which fight ours."""
    product = np.zeros((len(left), right.shape[1]), np.float32)
    for row in range(len(left)):
        sums = product[row]
        for inner in range(len(right)):
            factor, terms = left[row, inner], right[inner]
            for column in range(len(sums)):
                sums[column] += factor * terms[column]
    return product


def as_evidence(rows: Matrix) -> Evidence:
    return Evidence(rows[:, :CLASSES], rows[:, CLASSES], rows[:, CLASSES + 1 :])


@cache
def english_phone(name: str) -> str | None:
    """The prior's name for an ARPAbet phone."""
    phone = _SYNONYMS.get(name.lower()) or name.lower().rstrip("012")
    phone = _SYNONYMS.get(phone, phone)
    return phone if phone in prior.FIRST_CLASS else None


@cache
def _likely_classes(name: str) -> list[int]:
    """For a name of one letter, with any marks."""
    letters = [letter for letter in unicodedata.normalize("NFD", name.lower()) if unicodedata.category(letter) == "Ll"]
    kinds = [phones for spelt, phones in _KINDS_OF_LETTERS.items() if len(letters) == 1 and letters[0] in spelt]
    return [prior.FIRST_CLASS[phone] + part for phones in kinds for phone in phones.split() for part in range(PARTS)]


class SoundModel:
    """`phones` are the text's, as often as they occur, and `variants` those of all its pronunciations."""

    def __init__(self, phones: Iterable[str], variants: Iterable[str], is_english: bool) -> None:
        named = [english_phone(name) is not None for name in phones if name != UNKNOWN_PHONE]
        self.is_english = is_english and sum(named) >= _LEAST_ENGLISH_SHARE * len(named)
        kinds = {name: english_phone(name) or UNKNOWN_PHONE if self.is_english else name for name in variants}
        ordered = [UNKNOWN_PHONE, *sorted(set(kinds.values()) - {UNKNOWN_PHONE})]
        firsts = {kind: _FIRST_PHONE + PARTS * rank for rank, kind in enumerate(ordered)}
        self.first_part = {name: firsts[kind] for name, kind in kinds.items()}
        self.stops = {name for name, kind in kinds.items() if self.is_english and kind in prior.STOPS}
        self.vowels = {name for name, kind in kinds.items() if self.is_english and kind in prior.VOWELS}
        self._unknown = slice(_FIRST_PHONE, _FIRST_PHONE + PARTS)

        self._mixtures = mixtures = np.zeros((_FIRST_PHONE + PARTS * len(ordered), CLASSES), np.float32)
        mixtures[PAUSE, SILENCE], mixtures[ONSET, GLOTTAL] = _PAUSE_GAIN, 1
        mixtures[self._unknown, SILENCE + 1 :] = mixtures[self._unknown.start + 1, SILENCE] = _UNKNOWN_GAIN
        for kind in ordered[1:] if self.is_english else ():
            parts = np.arange(PARTS)
            mixtures[firsts[kind] + parts, prior.FIRST_CLASS[kind] + parts] = 1
            mixtures[firsts[kind] + 1, SILENCE] = _SILENT_CLOSURE * (kind in prior.STOPS)
            if kind == "ah" and "ax" not in firsts:  # a lexicon with no stress has one name for both
                mixtures[firsts[kind] + parts, prior.FIRST_CLASS["ax"] + parts] = 1
        self._kinds = ordered
        self._weights: Matrix | None = None  # (coefficients + 1, parts): with one covariance, the Gaussians are linear
        self._trust = 0.0

    def _sums(self, rows: Matrix, parts: Integers) -> NDArray[np.float64]:
        return np.column_stack([np.bincount(parts, column, len(self._mixtures)) for column in rows.T])

    def _fit_gaussians(self, cepstra: Matrix, parts: Integers, counts: Integers) -> None:
        centre = cepstra.mean(axis=0)
        means = self._sums(cepstra - centre, parts) / (counts + _PRIOR_FRAMES)
        residuals = cepstra - (centre + means).astype(np.float32)[parts]
        covariance = np.einsum("fi,fj->ij", residuals, residuals) / len(parts)  # BLAS would leave threads spinning
        slopes = np.linalg.solve(covariance + np.diag(0.05 * covariance.diagonal() + 1e-4), means.T)
        weights = np.vstack([slopes, -((means / 2 + centre) * slopes.T).sum(axis=1)])
        self._trust = _GAUSSIAN_WEIGHT * len(parts) / (len(parts) + _HALF_TRUSTED_FRAMES)
        self._weights = (weights * self._trust).astype(np.float32)

    def _fit_mixtures(self, likelihoods: Matrix, parts: Integers, counts: Integers) -> None:
        shares = likelihoods / likelihoods.sum(axis=1, keepdims=True)
        totals = self._sums(shares, parts)
        expected = np.tile(totals[ONSET:].sum(axis=0) / max(1, int(counts[ONSET:].sum())) + 1e-4, (len(totals), 1))
        expected[PAUSE] = np.arange(CLASSES) == SILENCE
        for rank, name in enumerate(self._kinds):
            if like := _likely_classes(name):
                rows = expected[_FIRST_PHONE + PARTS * rank :][:PARTS]
                rows *= 1 - _LETTER_SHARE
                rows[:, like] += _LETTER_SHARE / len(like)
        fitted = (totals + _PRIOR_FRAMES * expected) / (counts + _PRIOR_FRAMES) / np.sqrt(shares.mean(axis=0) + 1e-4)
        fitted[self._unknown] = fitted.max(axis=0) * (self._mixtures[self._unknown] > 0)
        self._mixtures[:] = fitted

    def fit(self, evidence: Sequence[Evidence], alignment: Sequence[Integers]) -> None:
        """The alignment gives each frame a part."""
        parts = np.concatenate(alignment)
        counts = np.bincount(parts, minlength=len(self._mixtures))[:, None]
        self._fit_gaussians(np.concatenate([item.cepstra for item in evidence]), parts, counts)
        if not self.is_english:
            self._fit_mixtures(np.concatenate([item.likelihoods for item in evidence]), parts, counts)

    def scores(self, evidence: Evidence, parts: Integers) -> Matrix:
        """(frames, parts) log-likelihoods."""
        scores: Matrix = np.log(_product(evidence.likelihoods, self._mixtures[parts].T.copy()) + np.float32(1e-12))
        if self._weights is not None:
            fitted = _product(evidence.cepstra, self._weights[:-1].take(parts, axis=1)) + self._weights[-1, parts]
            fitted -= fitted.max(axis=1, keepdims=True)
            fitted[:, (self._unknown.start <= parts) & (parts < self._unknown.stop)] = _UNKNOWN_SCORE * self._trust
            scores += fitted
        return scores
