"""Estimating and loading n-gram models, beside IRSTLM and KenLM.

usage: python benchmarks/language_models.py

It needs `irstlm` on PATH, and kenlm. Every twentieth sentence of the English text is held out.
"""

import gzip
import os
import re
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import ASRKIT, DATA, asrkit_json, median_seconds, print_table, run

LOADERS = {
    "asrkit": "from asrkit import load_lm as load",
    "decoder": "import asrkit; make = asrkit.BeamDecoder; make('_|a', hotwords='a').decode([[0, 0, 0]])[0]\n"
    'load = lambda path: make("_|abcdefghijklmnopqrstuvwxyz\'", lm=path)',
    "kenlm": "from kenlm import Model as load",
}
TIMED = "import sys, time; start = time.perf_counter(); load(sys.argv[1]); print(time.perf_counter() - start)"


def write(path: Path, lines: list[str], marked: bool = False) -> Path:
    path.write_text("".join(f"<s> {line} </s>\n" if marked else f"{line}\n" for line in lines))
    return path


def irstlm_trigram(text: Path, output: Path) -> None:
    run("irstlm", "tlm", f"-tr={text}", "-n=3", "-lm=msb", "-ps=no", f"-o={output}")


def estimating(directory: Path, lines: list[str]) -> None:
    ours, theirs, rows = directory / "ours.arpa", directory / "theirs.arpa", []
    for sentences in lines[:1000], lines:
        commands = {
            "asrkit": partial(run, *ASRKIT, "lm", "--text", write(directory / "text", sentences), "-o", ours),
            "tlm": partial(irstlm_trigram, write(directory / "marked", sentences, marked=True), theirs),
        }
        words = sum(len(line.split()) for line in sentences)
        rows.append([f"{words:,} words", *(f"{seconds:.2f} s" for seconds in median_seconds(commands, 3).values())])
    print_table(["Trigram of", "asrkit lm", "IRSTLM tlm"], rows)

    train = [line for number, line in enumerate(lines) if number % 20]
    known = {word for line in train for word in line.split()}
    held_out = [line for line in lines[::20] if known.issuperset(line.split())]
    texts = "--text", write(directory / "text", train), "--held-out", write(directory / "dev", held_out)
    reported = asrkit_json("lm", *texts, "-o", ours)["perplexity"]
    irstlm_trigram(write(directory / "marked", train, marked=True), theirs)
    write(directory / "dev", held_out, marked=True)
    outputs = (run("irstlm", "compile-lm", path, f"--eval={directory / 'dev'}") for path in (ours, theirs))
    row = [f"{reported:.2f}", *(re.search(r" PP=([\d.]+)", output)[1] for output in outputs)]
    print_table(["Ours, by asrkit", "Ours, by IRSTLM", "IRSTLM's, by IRSTLM"], [row])


def loading(directory: Path) -> None:
    """Each in a new process, after its imports."""
    os.environ["XDG_CACHE_HOME"], rows = str(directory / "cache"), []

    def seconds(loader: str, path: Path, is_first: bool = False) -> str:
        times = []
        for _ in range(3):
            if is_first:
                shutil.rmtree(directory / "cache", ignore_errors=True)
            times.append(float(run(sys.executable, "-c", f"{LOADERS[loader]}\n{TIMED}", path)))
        return f"{statistics.median(times):.3f} s"

    for order, name in (3, "lm.arpa"), (4, "lm.arpa"), (4, "lm.arpa.gz"):
        path = directory / name
        count = sum(asrkit_json("lm", "--text", DATA / "english.txt.gz", "--order", order, "-o", path)["ngrams"])
        times = [seconds("asrkit", path, is_first=True), *(seconds(loader, path) for loader in LOADERS)]
        rows.append([f"{count:,}", f"{path.stat().st_size / 1e6:.0f} MB {path.suffix}", *times])
    print_table(["N-grams", "File", "First load", "Later", "Later, with a BeamDecoder", "KenLM"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        estimating(Path(scratch), gzip.decompress((DATA / "english.txt.gz").read_bytes()).decode().splitlines())
        loading(Path(scratch))
