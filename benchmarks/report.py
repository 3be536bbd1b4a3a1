"""`report` and `compare` on a large set: AN4's recordings, repeated under new ids and speakers.

usage: python benchmarks/report.py EXP [UTTERANCES]

EXP is an AN4 experiment with at least one model. It gains the set `large`, which each of its models decodes.
"""

import sys
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

from timing import ASRKIT, asrkit_json, median_seconds, print_table, run

from asrkit.formats.tables import read_table, write_table


def prepare_large_set(exp: Path, size: int) -> None:
    tables = {name: read_table(exp / "data/test" / name) for name in ("wav.scp", "text")}
    sources = {f"u{number:06}": key for number, key in zip(range(size), cycle(tables["text"]))}
    with tempfile.TemporaryDirectory() as directory:
        for name, table in tables.items():
            write_table(Path(directory, name), {key: table[source] for key, source in sources.items()})
        asrkit_json("prep", "kaldi", directory, exp, "--set", "large")


def main() -> None:
    exp, size = Path(sys.argv[1]), int((sys.argv[2:] or ["10000"])[0])
    prepare_large_set(exp, size)
    models = sorted(path.parent.name for path in exp.glob("models/*/stage.json"))
    for model in models:
        asrkit_json("decode", exp, "--set", "large", "--model", model)
    rows = []
    for set_name, utterances in ("test", len(read_table(exp / "data/test/text"))), ("large", size):
        commands = {"compare": [], "report": ["--audio"]}
        seconds = median_seconds(
            {name: partial(run, *ASRKIT, name, exp, "--set", set_name, *more) for name, more in commands.items()}, 3
        )
        megabytes = (exp / "report.html").stat().st_size / 1e6
        times = [f"{time:.1f} s" for time in seconds.values()]
        rows.append([f"{utterances:,}", len(models), *times, f"{megabytes:.1f} MB"])
    print_table(["Utterances", "Models", "compare", "report --audio", "Page"], rows)


if __name__ == "__main__":
    main()
