"""Wall time of whole commands on a finished experiment, and of scoring beside Kaldi's compute-wer and jiwer.

usage: python benchmarks/commands.py EXP
"""

import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import ASRKIT, median_seconds, print_table, run

JIWER = """
import sys, jiwer
ref, hyp = ([line.partition(" ")[2] for line in open(path)] for path in sys.argv[1:])
print(jiwer.wer(ref, hyp))
"""


def scoring_row(utterances: int, words: int, scratch: Path) -> list[str]:
    generator, ref, hyp = random.Random(0), scratch / "ref", scratch / "hyp"
    references = [[f"w{generator.randrange(5000)}" for _ in range(words)] for _ in range(utterances)]
    hypotheses = [
        [word if generator.random() > 0.1 else "x" for word in line if generator.random() > 0.03] for line in references
    ]
    for path, lines in (ref, references), (hyp, hypotheses):
        path.write_text("".join(f"u{index:06} {' '.join(line)}\n" for index, line in enumerate(lines)))
    candidates = {
        "asrkit": partial(run, *ASRKIT, "score", "--ref", ref, "--hyp", hyp),
        "sclite": partial(run, *ASRKIT, "score", "--ref", ref, "--hyp", hyp, "--sclite"),
        "jiwer": partial(run, sys.executable, "-c", JIWER, ref, hyp),
    }
    if shutil.which("compute-wer"):
        candidates["kaldi"] = partial(run, "compute-wer", "--text", f"ark:{ref}", f"ark:{hyp}")
        ours, theirs = (candidates[name]().split("%WER")[1].split(",")[0] for name in ("asrkit", "kaldi"))
        assert ours == theirs, (ours, theirs)
    seconds = median_seconds(candidates, rounds=3)
    names = "kaldi", "jiwer", "asrkit", "sclite"
    cells = [f"{seconds[name]:.2f} s" if name in seconds else "not installed" for name in names]
    return [f"{utterances:,} of {words:,} words", *cells]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        exp = shutil.copytree(sys.argv[1], Path(directory) / "exp")

        def afresh(stage: str, *options: str) -> None:
            shutil.rmtree(exp / stage, ignore_errors=True)
            run(*ASRKIT, stage, exp, *options)

        commands = {
            "--help": partial(run, *ASRKIT, "--help"),
            "status": partial(run, *ASRKIT, "status", exp),
            "decode": partial(afresh, "decode"),
            "decode --beam 16": partial(afresh, "decode", "--beam", "16"),
            "align": partial(afresh, "align"),
            "score": partial(run, *ASRKIT, "score", exp),
        }
        seconds = median_seconds(commands, rounds=5)
        print_table(["Command", "Time"], [[f"`asrkit {name}`", f"{time:.2f} s"] for name, time in seconds.items()])
        rows = [scoring_row(*size, Path(directory)) for size in ((100, 10), (100_000, 20), (1, 30_000))]
        print_table(["Utterances", "compute-wer", "jiwer", "asrkit score", "with --sclite"], rows)


if __name__ == "__main__":
    main()
