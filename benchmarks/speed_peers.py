"""The peers and baselines of speed.py that are driven from Python. Each returns the work to be timed.

A "plain" baseline is the script that one would write with torch, on asrkit's own network and stored features.
"""

import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from pathlib import Path

from calling import call_named
from speed_arguments import loss_and_gradient, model_outputs, scores_and_targets, transcribed, trigram, waveform
lazy import ctc_beam_decoder
lazy import kaldi_native_fbank
lazy import numpy as np
lazy import torch
lazy import torchaudio
lazy from alignment_peers import with_pocketsphinx, with_torchaudio
lazy from jiwer import process_words
lazy from kenlm import Model
lazy from lhotse import (
    Recording,
    RecordingSet,
    SupervisionSegment,
    SupervisionSet,
    load_kaldi_data_dir,
    validate_recordings_and_supervisions,
)
lazy from matplotlib.figure import Figure
lazy from pympi import Eaf
lazy from training_step import plain_loop

lazy from asrkit.models.acoustic import load_model
lazy from asrkit.stages.features import open_features
lazy from asrkit.stages.workspace import Workspace

DRAWN_UTTERANCES = 3  # as in a report


def table(path):
    return dict(line.partition(" ")[::2] for line in Path(path).read_text().splitlines())


def write_manifests(recordings, supervisions):
    validate_recordings_and_supervisions(recordings, supervisions)
    recordings.to_file("recordings.jsonl")
    supervisions.to_file("supervisions.jsonl")
    return supervisions


def lhotse(directory):
    return lambda: write_manifests(*load_kaldi_data_dir(directory, 16000, num_jobs=os.process_cpu_count())[:2])


def lhotse_folder(directory):
    def supervision(recording):
        text = Path(recording.sources[0].source).with_suffix(".txt").read_text().strip()
        return SupervisionSegment(recording.id, recording.id, 0, recording.duration, text=text)

    def prepare():
        with ProcessPoolExecutor() as pool:  # RecordingSet.from_dir sends files one by one, which is slower
            paths = sorted(Path(directory, "audio").rglob("*.wav"))
            recordings = list(pool.map(Recording.from_file, paths, chunksize=500))
        return write_manifests(RecordingSet(recordings), SupervisionSet(list(map(supervision, recordings))))

    return prepare


def stat(wav_scp):
    return lambda: sum(os.stat(path).st_size for path in table(wav_scp).values())  # noqa: PTH116 (the quickest way)


def plain_training(exp, epochs, preset):
    """With the preset's network, and standard CTC."""
    standard = "topology.kind=standard", "criterion.kind=ctc"
    _, epoch = plain_loop(Path(exp), preset, torch.device("cpu"), False, *standard)
    return lambda: [epoch(number + 1) for number in range(epochs)]


def plain_outputs(set_name):
    """The character model's units, and each utterance's words and log-probabilities, in sorted batches of 32."""
    model = load_model(Path("an4/models/default"), torch.device("cpu"))
    features = model.inputs_from(open_features(Workspace(Path("timed")), model, set_name))
    texts = table(f"timed/data/{set_name}/text")
    keys = sorted(texts, key=features.frames)

    @torch.inference_mode()
    def outputs():
        for batch in (keys[first : first + 32] for first in range(0, len(keys), 32)):
            logits, lengths = model(*features.batch(batch))
            for key, log_probs, length in zip(batch, logits.log_softmax(2), lengths, strict=True):
                yield texts[key].split(), log_probs[:length]

    return model.units, outputs()


def beam_decoder(tokens, blank, lm):
    spaced = [" " if token in ("|", "<space>") else token for token in tokens]
    spaced[blank] = ""
    return ctc_beam_decoder.build_ctcdecoder(spaced, kenlm_model_path=lm)


def plain_decoding(set_name, lm=None):
    units, outputs = plain_outputs(set_name)
    if lm:
        decoder = beam_decoder(units.tokens, units.blank, "timed/lm/words3/lm.arpa")
        return lambda: [decoder.decode(log_probs.numpy()) for _, log_probs in outputs]
    paths = (log_probs.argmax(1).tolist() for _, log_probs in outputs)
    return lambda: [units.words(label for label, _ in groupby(path) if label != units.blank) for path in paths]


def plain_aligning(set_name):
    units, outputs = plain_outputs(set_name)

    def spans(words, log_probs):
        targets = torch.tensor([[units.ids[unit] for unit in units.spell(words)]])
        path, scores = torchaudio.functional.forced_align(log_probs[None], targets)
        return torchaudio.functional.merge_tokens(path[0], scores[0])

    return lambda: [spans(*output) for output in outputs]


def plain_report():
    """A spectrogram over the model's outputs for each utterance, and the learning curves."""
    _, outputs = plain_outputs("test")

    def draw():
        for (path, _), (_, log_probs) in zip(transcribed("test")[:DRAWN_UTTERANCES], outputs, strict=False):
            samples = np.fromfile(path, np.int16)
            wave, spectrum, spikes = (figure := Figure(figsize=(12, 6), layout="constrained")).subplots(3)
            wave.plot(samples), spectrum.specgram(samples), spikes.plot(log_probs.exp())
            figure.savefig("utterance.png")
        for panel in (figure := Figure(figsize=(12, 3), layout="constrained")).subplots(1, 2):
            panel.plot(np.arange(8))
        figure.savefig("curves.png")

    return draw


def aligning(align, name):
    pairs = transcribed(name)
    return lambda: [align(path, text.split()) for path, text in pairs]


def pocketsphinx(name):
    return aligning(with_pocketsphinx(), name)


def wav2vec2_aligning(name):
    return aligning(with_torchaudio(), name)


def jiwer(ref, hyp):
    return lambda: process_words(*(list(table(path).values()) for path in (ref, hyp))).wer


def pympi(set_name):
    def export():
        Path("out").mkdir()
        documents = defaultdict(Eaf)
        for tier in "words", "phones":
            rows = map(str.split, Path(f"an4/align/default/{set_name}/{tier}.ctm").read_text().splitlines())
            for recording, group in groupby(rows, key=lambda row: row[0]):
                documents[recording].add_tier(tier)
                for _, _, start, length, label, *_ in group:
                    first = int(1e3 * float(start))
                    documents[recording].add_annotation(tier, first, first + int(1e3 * float(length)), label)
        for recording, document in documents.items():
            document.to_file(f"out/{recording}.eaf")

    return export


def torch_loss(*shape):
    return loss_and_gradient(torch.nn.functional.ctc_loss, *shape)


def torchaudio_fbank(name):
    samples = torch.from_numpy(waveform(name))[None] * 32768
    return lambda: torchaudio.compliance.kaldi.fbank(samples, num_mel_bins=80).shape


def native_fbank(name):
    samples, options = waveform(name) * 32768, kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80

    def compute():
        (bank := kaldi_native_fbank.OnlineFbank(options)).accept_waveform(16000, samples)
        return np.stack([bank.get_frame(frame) for frame in range(bank.num_frames_ready)]).shape

    return compute


def torchaudio_align(count):
    log_probs, targets = (torch.from_numpy(array)[None] for array in scores_and_targets(count))
    return lambda: torchaudio.functional.forced_align(log_probs, targets)[1].sum()


def beam(model, count, lm=None):
    about, arrays = model_outputs(model, count)
    decoder = beam_decoder(about["tokens"], about["blank"], trigram(lm))
    return lambda: list(map(decoder.decode, arrays))


def kenlm(name):
    return lambda: Model(f"text/{name}.arpa")


if __name__ == "__main__":
    call_named(globals())
