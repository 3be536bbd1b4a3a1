"""Running the commands of a wav.scp, which only `prep kaldi --allow-commands` does."""

import hashlib
import subprocess
from collections.abc import Mapping
from pathlib import Path

from asrkit.console import progress
from asrkit.formats.atomic import write_atomically
from asrkit.parallel import allocated_cores, ordered_map


def run_commands(commands: Mapping[str, str], directory: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """Keep what each prints as a file, so that no later stage runs anything. Also returns why any failed."""

    def run(key: str) -> tuple[Path, str]:
        command = commands[key].removesuffix("|")
        path = directory / f"{hashlib.sha256(f'{Path.cwd()} {command}'.encode()).hexdigest()[:32]}.wav"
        shell = ["bash", "-o", "pipefail", "-c", command]  # or a failure early in a pipeline would pass
        done = subprocess.run(shell, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode or not done.stdout:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it printed nothing"
            return path, f"the command of {key} failed with status {done.returncode} ({said})"
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(path, done.stdout)
        return path, ""

    files, failures = {}, {}
    with progress("Running commands", len(commands)) as advance:
        for key, (path, failure) in zip(commands, ordered_map(run, commands, allocated_cores()), strict=True):
            files[key] = path
            if failure:
                failures[key] = failure
            advance(1)
    return files, failures
