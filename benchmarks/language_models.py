"""A trigram's perplexity, beside IRSTLM's.

usage: python benchmarks/language_models.py

It needs `irstlm` on PATH. Every twentieth sentence of the English text is held out.
"""

import gzip
import re
import tempfile
from pathlib import Path

from timing import DATA, asrkit_json, print_table, run


def write(path: Path, lines: list[str], marked: bool = False) -> Path:
    path.write_text("".join(f"<s> {line} </s>\n" if marked else f"{line}\n" for line in lines))
    return path


def compare(directory: Path, lines: list[str]) -> None:
    ours, theirs = directory / "ours.arpa", directory / "theirs.arpa"
    train = [line for number, line in enumerate(lines) if number % 20]
    known = {word for line in train for word in line.split()}
    held_out = [line for line in lines[::20] if known.issuperset(line.split())]
    texts = "--text", write(directory / "text", train), "--held-out", write(directory / "dev", held_out)
    reported = asrkit_json("lm", *texts, "-o", ours)["perplexity"]
    marked = write(directory / "marked", train, marked=True)
    run("irstlm", "tlm", f"-tr={marked}", "-n=3", "-lm=msb", "-ps=no", f"-o={theirs}")
    write(directory / "dev", held_out, marked=True)
    outputs = (run("irstlm", "compile-lm", path, f"--eval={directory / 'dev'}") for path in (ours, theirs))
    row = [f"{reported:.2f}", *(re.search(r" PP=([\d.]+)", output)[1] for output in outputs)]
    print_table(["Ours, by asrkit", "Ours, by IRSTLM", "IRSTLM's, by IRSTLM"], [row])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch), gzip.decompress((DATA / "english.txt.gz").read_bytes()).decode().splitlines())
