"""What the benchmarks share: interleaved timing, whole commands, and Markdown tables."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("ASRKIT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
ASRKIT = [sys.executable, "-m", "asrkit"]
HUB_MODELS = {"wav2vec2": "facebook/wav2vec2-base-960h", "parakeet": "nvidia/parakeet-ctc-0.6b"}


def median_seconds(candidates: Mapping[str, Callable[[], object]], rounds: int, repeats: int = 1) -> dict[str, float]:
    """The candidates take turns, so that a change in the machine's speed reaches them all alike."""
    times: dict[str, list[float]] = {name: [] for name in candidates}
    for candidate in candidates.values():
        candidate()
    for _ in range(rounds):
        for name, candidate in candidates.items():
            for _ in range(repeats):
                started = time.perf_counter()
                candidate()
                times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def whole_command(*arguments):
    """Its output, its peak memory in MB, and its seconds. The peak starts at this process's own."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [*ASRKIT, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    output = process.stdout.read()
    return output, os.wait4(process.pid, 0)[2].ru_maxrss / 1024, time.perf_counter() - started


def asrkit_json(*arguments: object) -> dict[str, Any]:
    return json.loads(run(*ASRKIT, *arguments, "--json"))


def training_seconds(model: str) -> float:
    """The sum over its epochs, each with its pass over dev."""
    return sum(json.loads(line)["seconds"] for line in Path(model, "metrics.jsonl").read_text().splitlines())


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |")
    print()
