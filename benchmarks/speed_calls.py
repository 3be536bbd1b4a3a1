"""asrkit's public functions, as speed.py calls them. Each returns the work to be timed."""

import os

from calling import call_named
from speed_arguments import loss_and_gradient, model_outputs, scores_and_targets, transcribed, trigram, waveform
lazy import torch

import asrkit
lazy from asrkit.ctc.topology import Topology

CHUNK_FRAMES = 25


def ctc_loss(*shape):
    return loss_and_gradient(asrkit.ctc_loss, *shape)


def fbank(name):
    samples = torch.from_numpy(waveform(name))
    return lambda: asrkit.fbank(samples, 16000).shape


def forced_align(count):
    log_probs, targets = scores_and_targets(count)
    return lambda: asrkit.forced_align(log_probs, targets).score


def decoder_and_outputs(model, count, lm=None):
    about, arrays = model_outputs(model, count)
    topology = Topology(**about["topology"])
    return asrkit.BeamDecoder(about["tokens"], about["blank"], lm=trigram(lm), topology=topology), arrays


def beam(model, count, lm=None):
    decoder, arrays = decoder_and_outputs(model, count, lm)
    return lambda: [decoder.decode(log_probs)[0].text for log_probs in arrays]


def stream(model, count):
    decoder, arrays = decoder_and_outputs(model, count)

    def in_chunks(log_probs):
        stream = decoder.stream()
        for first in range(0, len(log_probs), CHUNK_FRAMES):
            stream.feed(log_probs[first : first + CHUNK_FRAMES])
        return stream.finish()[0].text

    return lambda: list(map(in_chunks, arrays))


def load_lm(name, is_new=None):
    def load():
        if is_new:
            os.utime(f"text/{name}.arpa")  # so that its cached tables are stale
        return asrkit.load_lm(f"text/{name}.arpa")

    return load


def recognizer(name):
    transcribe, paths = asrkit.Recognizer(device="cpu").transcribe, [path for path, _ in transcribed(name)]
    return lambda: [transcript.text for transcript in transcribe(paths)]


def aligner(name):
    align_each, pairs = asrkit.Aligner(language="en", device="cpu").align_each, transcribed(name)
    return lambda: [aligned.words for aligned in align_each(pairs)]


if __name__ == "__main__":
    call_named(globals())
