"""`prep` on 10,000 and 100,000 recordings, beside Lhotse's import and Kaldi's checks where they are installed.

usage: python benchmarks/prep.py DIR

The recordings are a second of noise each, so the time is that of handling files and tables.
"""

import importlib.util
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
from timing import print_table, run, whole_command

LHOTSE = """
import sys, lhotse
recordings, supervisions, _ = lhotse.load_kaldi_data_dir(sys.argv[1], 16000, num_jobs=2)
lhotse.validate_recordings_and_supervisions(recordings, supervisions)
recordings.to_file(sys.argv[2] + "/recordings.jsonl")
supervisions.to_file(sys.argv[2] + "/supervisions.jsonl")
"""


def write_corpus(directory: Path, count: int) -> None:
    """As a folder, a table and a Kaldi directory at once."""
    random, rows = np.random.default_rng(0), []
    for number in range(count):
        speaker = f"s{number // 100:04}"
        path = directory / "audio" / speaker / f"{number:06}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, random.integers(-999, 999, 16000, np.int16), 16000)
        path.with_suffix(".txt").write_text(text := " ".join(f"w{word}" for word in random.integers(0, 5000, 12)))
        rows.append((f"{speaker}-{number:06}", str(path), text, speaker))
    (directory / "table.csv").write_text("id,audio,text,speaker\n" + "".join(",".join(row) + "\n" for row in rows))
    for column, name in enumerate(("wav.scp", "text", "utt2spk"), start=1):
        (directory / name).write_text("".join(f"{row[0]} {row[column]}\n" for row in rows))


def timed(*command: object) -> str:
    started = time.perf_counter()
    run(*command)
    return f"{time.perf_counter() - started:.1f} s"


def main() -> None:
    rows = []
    for count in 10_000, 100_000:
        corpus, exp = Path(sys.argv[1]).resolve() / str(count), Path(sys.argv[1]) / "exp"
        if not (corpus / "utt2spk").exists():
            write_corpus(corpus, count)
            os.sync()
        for path in corpus.rglob("*.*"):  # so that the first candidate does not pay for the disk
            path.read_bytes()
        row = [f"{count:,}"]
        for kind, source in ("folder", corpus / "audio"), ("table", corpus / "table.csv"), ("kaldi", corpus):
            shutil.rmtree(exp, ignore_errors=True)
            output, megabytes, seconds = whole_command("prep", kind, source, exp)
            assert "Wrote" in output
            row.append(f"{seconds:.1f} s, {megabytes:.0f} MB")
        has_lhotse, has_kaldi = importlib.util.find_spec("lhotse"), shutil.which("wav-to-duration")
        row.append(timed(sys.executable, "-c", LHOTSE, corpus, exp) if has_lhotse else "not installed")
        row.append(timed("wav-to-duration", f"scp:{corpus}/wav.scp", "ark,t:-") if has_kaldi else "not installed")
        rows.append(row)
    print_table(["Recordings", "prep folder", "prep table", "prep kaldi", "Lhotse", "wav-to-duration"], rows)


if __name__ == "__main__":
    main()
