"""Times every command and public function, cold and warm, beside its peers, and ranks the gaps.

usage: python benchmarks/speed.py [--work DIR] [--warm] [PATTERN...]

DIR keeps the inputs (15 GB), each program's last output, and the results. A pattern measures only the jobs whose
name and input match it; the others keep their last figures. A peer that is not installed is named and left out.
This process imports little, since a child's peak memory starts at its parent's.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from speed_jobs import Job, Program, all_jobs
from timing import print_table

MOST_ROUNDS, SECONDS_FOR_ROUNDS = 5, 6
RESULTS = Path("results.json")


class Run(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process


class NotInstalledError(Exception):
    pass


def as_file_name(text: str) -> str:
    return re.sub(r"\W+", "-", text).strip("-")


def run_once(program: Program, cache: Path, log: Path, is_cold: bool = False) -> Run:
    for path in program.outputs:
        shutil.rmtree(path, ignore_errors=True)
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": str(cache / "numba")}
    repeats = program.is_function and not is_cold
    with log.open("w") as output:
        started = time.perf_counter()
        command = f"{program.command} {'--repeat' * repeats}"
        process = subprocess.Popen(command, shell=True, stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode == 127 or (process.returncode and "ModuleNotFoundError" in log.read_text()):
        raise NotInstalledError
    if process.returncode:
        raise ChildProcessError(f"{command} failed; see {log.absolute()}")
    return Run(float(log.read_text().rpartition("seconds a call:")[2].split()[0]) if repeats else seconds,
               usage.ru_maxrss / 1024)  # fmt: skip


def measure(job: Job, with_cold: bool) -> dict:
    """asrkit and its peers take turns, so that a change in the machine's speed reaches them all alike."""
    cache, result = Path("caches", as_file_name(job.name)).absolute(), {}
    programs = {"asrkit": job.ours, **job.peers}
    logs = {name: Path("logs", as_file_name(f"{job.title} {name}")) for name in programs}
    if with_cold or not cache.exists():
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir(parents=True)
        result["cold"] = run_once(job.ours, cache, logs["asrkit"], is_cold=True)
    runs: dict[str, list[Run]] = {name: [] for name in programs}
    started = time.perf_counter()
    for _ in range(1 if job.ours.is_function else MOST_ROUNDS):
        for name in list(runs):
            try:
                runs[name].append(run_once(programs[name], cache, logs[name]))
            except NotInstalledError:
                print(f"{job.title}: {name} is not installed", file=sys.stderr)
                del runs[name]
        if time.perf_counter() - started > SECONDS_FOR_ROUNDS:
            break
    warm = {
        name: Run(statistics.median(run.seconds for run in found), max(run.megabytes for run in found))
        for name, found in runs.items()
    }
    return result | {"warm": warm.pop("asrkit"), "peers": warm}


def duration(seconds: float) -> str:
    number, unit = (seconds, "s") if seconds >= 0.1 else (1e3 * seconds, "ms")
    return f"{number:.{0 if number >= 20 else 1 if number >= 2 else 2 if number >= 0.1 else 3}f} {unit}"


def cell(run: Run) -> str:
    return f"{duration(run[0])}, {run[1]:,.0f} MB"


def ratio(result: dict) -> float:
    return min((seconds for seconds, _ in result["peers"].values()), default=float("nan")) / result["warm"][0]


def row(job: Job, result: dict) -> list[str]:
    peers = "; ".join(f"{name} {cell(run)}" for name, run in sorted(result["peers"].items(), key=lambda peer: peer[1]))
    cold = cell(result["cold"]) if "cold" in result else ""
    times = f"{ratio(result):.{1 if ratio(result) >= 0.95 else 2}f}x" if peers else ""
    return [f"`{job.name}`", job.size, cold, cell(result["warm"]), peers or "none", times]


def print_results(sections: dict[str, list[Job]], results: dict[str, dict]) -> None:
    for section, jobs in sections.items():
        print(f"### {section}\n")
        rows = [row(job, results[job.title]) for job in jobs if job.title in results]
        print_table(["Job", "Input", "Cold", "Warm", "Peers, warm", "Ratio"], rows)
    titles = [job.title for jobs in sections.values() for job in jobs if job.title in results]
    lost = {title: results[title]["warm"][0] * (1 - ratio(results[title])) for title in titles}
    behind = sorted((title for title in titles if lost[title] > 0), key=lost.get, reverse=True)
    print_table(["Behind its fastest peer", "By"], [[title, duration(lost[title])] for title in behind])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--work", type=Path, default=Path("exp/speed"))
    parser.add_argument("--warm", action="store_true", help="keep the last cold figures")
    options = parser.parse_args()
    (options.work / "logs").mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))
    subprocess.run([sys.executable, Path(__file__).with_name("speed_inputs.py")], check=True, stdout=sys.stderr)

    sections, results = all_jobs(), json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    failures = []
    for job in (job for jobs in sections.values() for job in jobs if re.search("|".join(options.patterns), job.title)):
        try:
            results[job.title] = results.get(job.title, {}) | measure(job, with_cold=not options.warm)
            print(*row(job, results[job.title]), sep=" | ", file=sys.stderr)
        except ChildProcessError as error:
            results.pop(job.title, None)
            failures.append(str(error))
            print(error, file=sys.stderr)
        RESULTS.write_text(json.dumps(results, indent=1))
    print_results(sections, results)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
