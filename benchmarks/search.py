"""The beam search beside its peers, on one thread: defaults, widening, hotwords and an hour of frames.

usage: python benchmarks/search.py DIR

DIR is from search_inputs.py, and gains search.png. It needs ctc-beam-decoder, pyctcdecode and kenlm, and takes in
flashlight-text if that is installed.
"""

import random
import sys
import tracemalloc
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import ctc_beam_decoder
import jiwer
import numpy as np
import pyctcdecode
import torch
from matplotlib.figure import Figure
from search_inputs import Outputs, load_outputs
from timing import median_seconds, print_table
lazy from torchaudio.models.decoder import ctc_decoder

import asrkit

Decode = Callable[[np.ndarray], str]
Point = tuple[float, float]  # frames a second, and WER

DIRECTORY = Path(sys.argv[1])
TRIGRAM = DIRECTORY / "trigram.arpa"
MODELS = {"wav2vec2": 0.02, "parakeet": 0.08, "weak": 0.02}  # seconds a frame
BEAMS = (1, 4, 16, 32, 100, 1000)
PEER_WIDTHS = ((1, -10, -5), (4, -10, -5), (16, -10, -5), (100, -10, -5), (100, -20, -10))  # beam, margin, token floor
FLASHLIGHT_BEAMS = (4, 16, 50) if find_spec("flashlight") else ()


@cache
def lm_words() -> list[str]:
    return [word for word in asrkit.load_lm(TRIGRAM).vocabulary if not word.startswith("<")]


def ours(outputs: Outputs, lm: Path | None, **options: object) -> Decode:
    decoder = asrkit.BeamDecoder(outputs.tokens, outputs.blank, lm=lm, **options)
    return lambda log_probs: decoder.decode(log_probs)[0].text


def ours_with_times(outputs: Outputs, lm: Path | None) -> Decode:
    decoder = asrkit.BeamDecoder(outputs.tokens, outputs.blank, lm=lm)
    return lambda log_probs: " ".join(word.word for word in decoder.decode(log_probs)[0].words)


def like_pyctcdecode(package: object, outputs: Outputs, lm: Path | None) -> list[Decode]:
    labels = ["" if index == outputs.blank else token.replace("|", " ") for index, token in enumerate(outputs.tokens)]
    decoder = package.build_ctcdecoder(labels, kenlm_model_path=lm and str(lm))
    names = "beam_width", "beam_prune_logp", "token_min_logp"
    return [partial(decoder.decode, **dict(zip(names, width, strict=True))) for width in PEER_WIDTHS]


def flashlight(outputs: Outputs, lm: Path | None, beam: int) -> Decode:
    """With a word LM it needs a closed lexicon. Its weight is in log10, and this one equals pyctcdecode's."""
    lexicon = DIRECTORY / "flashlight.lexicon"
    spellable = (word for word in lm_words() if set(word) <= set(outputs.tokens))
    lexicon.write_text("".join(f"{word} {' '.join(word)} |\n" for word in spellable))
    blank = outputs.tokens[outputs.blank]
    options = {"blank_token": blank, "sil_token": "|" if "|" in outputs.tokens else blank, "beam_size_token": 32}
    decoder = ctc_decoder(lm and str(lexicon), outputs.tokens, lm and str(lm), None, 1, beam, lm_weight=1.15, **options)

    def decode(log_probs: np.ndarray) -> str:
        best = decoder(torch.from_numpy(log_probs)[None])[0][0]
        spelt = "".join(decoder.idxs_to_tokens(best.tokens)).replace("|", " ").replace("▁", " ")
        return " ".join(best.words) if lm else spelt

    return decode


def measure(outputs: Outputs, decoders: dict[object, Decode], rounds: int) -> dict[object, Point]:
    texts = {}

    def run(name: object) -> None:
        texts[name] = [decoders[name](log_probs) for log_probs in outputs.log_probs]

    seconds, frames = median_seconds({n: partial(run, n) for n in decoders}, rounds), sum(map(len, outputs.log_probs))
    return {name: (frames / seconds[name], 100 * jiwer.wer(outputs.references, texts[name])) for name in decoders}


def cell(point: Point) -> str:
    return f"{point[0] / 1e3:,.0f}k, {point[1]:.2f}%"


def beside_peers() -> None:
    figure, rows, widening = Figure(figsize=(12, 6.5), layout="constrained"), [], []
    for model, panels in zip(MODELS, figure.subplots(2, 3, sharey="col").T, strict=True):
        outputs = load_outputs(DIRECTORY, model)
        for lm, panel in zip((None, TRIGRAM), panels, strict=True):
            theirs = like_pyctcdecode(ctc_beam_decoder, outputs, lm)
            close = {"default": ours(outputs, lm), "times": ours_with_times(outputs, lm), "peer": theirs[3]}
            headline = measure(outputs, close, rounds=15)
            families = {
                "asrkit": [ours(outputs, lm, beam=beam) for beam in BEAMS],
                "ctc-beam-decoder": theirs,
                "pyctcdecode": like_pyctcdecode(pyctcdecode, outputs, lm)[:-1],
                "flashlight": [flashlight(outputs, lm, b) for b in FLASHLIGHT_BEAMS if not lm or "|" in outputs.tokens],
            }
            curves = {name: [*measure(outputs, dict(enumerate(row)), 1).values()] for name, row in families.items()}
            for name, points in curves.items():
                panel.semilogx([speed for speed, _ in points], [wer for _, wer in points], "o-", label=name)
            name = f"{model}, {'trigram' if lm else 'no LM'}"
            panel.set(title=name, xlabel="frames a second", ylabel="WER, %")
            ratios = [f"{headline[key][0] / headline['peer'][0]:.1f}x" for key in ("default", "times")]
            others = [cell(curves[peer][-1]) if curves[peer] else "" for peer in ("pyctcdecode", "flashlight")]
            rows.append([name, cell(headline["default"]), cell(headline["peer"]), *ratios, *others])
            wide = curves["ctc-beam-decoder"][-2:]
            widening.append([name, *map(cell, curves["asrkit"]), " to ".join(f"{wer:.2f}%" for _, wer in wide)])
    figure.axes[0].legend()
    figure.savefig(DIRECTORY / "search.png", dpi=90)
    print_table(["Outputs", "asrkit", "ctc-beam-decoder", "Ratio", "With times", "pyctcdecode", "flashlight"], rows)
    print_table(["Outputs", *(f"Beam {beam}" for beam in BEAMS), "ctc-beam-decoder, widened"], widening)


def on_held_out_speakers() -> None:
    rows = []
    for model in MODELS:
        outputs = load_outputs(DIRECTORY, model, held_out=True)
        decoders = [ours(outputs, TRIGRAM, beam=beam) for beam in BEAMS]
        decoders.append(like_pyctcdecode(ctc_beam_decoder, outputs, TRIGRAM)[3])
        rows.append([model, *(f"{wer:.2f}%" for _, wer in measure(outputs, dict(enumerate(decoders)), 1).values())])
    print_table(["Outputs", *(f"Beam {beam}" for beam in BEAMS), "ctc-beam-decoder"], rows)


def with_hotwords() -> None:
    """The hotwords are the references' words that the trigram lacks, and random words and pairs up to 1,000."""
    rows, choose = [], random.Random(0)
    long_words = [word for word in lm_words() if len(word) > 4]
    for model in MODELS:
        outputs = load_outputs(DIRECTORY, model)
        hotwords = sorted({word for text in outputs.references for word in text.split()} - set(lm_words()))
        hotwords += [" ".join(choose.sample(long_words, choose.choice([1, 1, 2]))) for _ in range(1000 - len(hotwords))]
        for lm in None, TRIGRAM:
            plain, hot = measure(outputs, {0: ours(outputs, lm), 1: ours(outputs, lm, hotwords=hotwords)}, 31).values()
            name = f"{model}, {'trigram' if lm else 'no LM'}"
            rows.append([name, f"{plain[1]:.2f}% to {hot[1]:.2f}%", f"{plain[0] / hot[0] - 1:+.0%}"])
    print_table(["Outputs", "WER", "Time"], rows)


def at_length() -> None:
    """The utterances are joined, with a space and a blank between them, and repeated."""
    rows = []
    for model, frame_seconds in MODELS.items():
        outputs = load_outputs(DIRECTORY, model)
        gap = np.full((2, len(outputs.tokens)), -30, np.float32)
        gap[[0, 1], [outputs.tokens.index("|") if "|" in outputs.tokens else outputs.blank, outputs.blank]] = 0
        joined = np.concatenate([part for log_probs in outputs.log_probs for part in (log_probs, gap)])
        decode, cells = ours(outputs, TRIGRAM), []
        for minutes in 6, 60:
            log_probs = np.resize(joined, (round(60 * minutes / frame_seconds), joined.shape[1]))
            seconds = median_seconds({"": partial(decode, log_probs)}, 5)[""]
            tracemalloc.start()
            decode(log_probs)
            cells.append(f"{1e3 * seconds:.0f} ms, {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
            tracemalloc.stop()
        rows.append([model, *cells, f"{100 * jiwer.wer(' '.join(outputs.references), decode(joined)):.2f}%"])
    print_table(["Outputs", "6 minutes", "An hour", "WER when joined"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    beside_peers()
    on_held_out_speakers()
    with_hotwords()
    at_length()
