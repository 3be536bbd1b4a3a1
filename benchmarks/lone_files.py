"""A model's error when it knows each test speaker's statistics, beside its error on each file alone and on all joined.

usage: python benchmarks/lone_files.py EXP
"""

import sys
import tempfile
from pathlib import Path

import jiwer
import numpy as np
import soundfile
from timing import asrkit_json, print_table

import asrkit
from asrkit.stages.workspace import Workspace


def main():
    exp = Path(sys.argv[1])
    utterances, recognizer = Workspace(exp).utterances("test"), asrkit.Recognizer(exp)
    references = [" ".join(utterance.words) for utterance in utterances]
    asrkit_json("decode", exp)
    rates = [asrkit_json("score", exp)["error_rate"]]
    alone = recognizer.transcribe(utterance.audio for utterance in utterances)
    rates.append(100 * jiwer.wer(references, [transcript.text for transcript in alone]))
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        soundfile.write(file.name, np.concatenate([soundfile.read(item.audio)[0] for item in utterances]), 16000)
        rates.append(100 * jiwer.wer(" ".join(references), recognizer.transcribe(file.name)[0].text))
    print_table(["decode", "transcribe, file by file", "transcribe, joined"], [[f"{rate:.2f}%" for rate in rates]])


if __name__ == "__main__":
    main()
