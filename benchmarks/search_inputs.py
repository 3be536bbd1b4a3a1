"""Three models' outputs for the TIMIT sample, and a trigram: what the search benchmarks decode.

usage: python benchmarks/search_inputs.py DIR

It needs transformers, and downloads wav2vec2-base-960h and parakeet-ctc-0.6b.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import ASRKIT, DATA, HUB_MODELS, run

from asrkit.corpora.timit import read_timit

NOISE_DECIBELS = 12  # the weak model is wav2vec2 on speech this far above white noise
TUNING_SPEAKERS = 4  # the first few had a part in choosing the decoder's defaults


class Outputs(NamedTuple):
    tokens: list[str]  # in lower case, as the trigram is
    blank: int
    log_probs: list[np.ndarray]
    references: list[str]


def load_outputs(directory: Path, name: str, held_out: bool = False) -> Outputs:
    about, arrays = json.loads((directory / f"{name}.json").read_text()), np.load(directory / f"{name}.npz")
    speakers = sorted({speaker for speaker, _ in about["utterances"].values()})
    kept = speakers[TUNING_SPEAKERS:] if held_out else speakers
    texts = {key: text for key, (speaker, text) in about["utterances"].items() if speaker in kept}
    return Outputs(about["tokens"], about["blank"], [arrays[key] for key in texts], list(texts.values()))


def write_outputs(directory: Path, name: str, hub_id: str, decibels: float = np.inf) -> None:
    import soundfile
    import torch
    from transformers import AutoModelForCTC, AutoProcessor

    model, processor = AutoModelForCTC.from_pretrained(hub_id).float().eval(), AutoProcessor.from_pretrained(hub_id)
    utterances = [item for items in read_timit(DATA / "timit-sample").sets.values() for item in items]
    random, arrays = np.random.default_rng(0), {}
    for utterance in utterances:
        samples, rate = soundfile.read(utterance.audio, dtype="float32")
        samples += random.normal(0, samples.std() * 10 ** (-decibels / 20), len(samples))
        with torch.inference_mode():
            logits = model(**processor(samples, sampling_rate=rate, return_tensors="pt")).logits[0]
        arrays[utterance.id] = logits.log_softmax(-1).numpy()
    about = {
        "tokens": [token.lower() for token in processor.tokenizer.convert_ids_to_tokens(range(logits.shape[1]))],
        "blank": model.config.pad_token_id,
        "utterances": {item.id: (item.speaker, " ".join(item.words).lower()) for item in utterances},
    }
    np.savez(directory / f"{name}.npz", **arrays)
    (directory / f"{name}.json").write_text(json.dumps(about))


def main() -> None:
    directory = Path(sys.argv[1])
    run(*ASRKIT, "lm", "--text", DATA / "english.txt.gz", "-o", directory / "trigram.arpa")
    write_outputs(directory, "weak", HUB_MODELS["wav2vec2"], NOISE_DECIBELS)
    for name, hub_id in HUB_MODELS.items():
        write_outputs(directory, name, hub_id)


if __name__ == "__main__":
    main()
