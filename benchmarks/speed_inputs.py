"""Writes the inputs of speed.py in the working directory, unless they are there.

Speech is AN4's test set, repeated where more is needed. Files to prepare are a second of noise each.
"""

import gzip
import json
import random
import shutil
from collections.abc import Callable, Iterable
from dataclasses import asdict
from importlib.util import find_spec
from itertools import batched
from pathlib import Path

from speed_jobs import KALDI_JOBS, MODELS
from timing import ASRKIT, DATA, HUB_MODELS, run
lazy import numpy as np
lazy import soundfile
lazy import torch
lazy from transcription_peers import export_for_onnx_runtime

lazy import asrkit
lazy from asrkit.corpora.sphinx import read_sphinx
lazy from asrkit.corpora.timit_protocol import PHONES_61
lazy from asrkit.formats.eaf_writing import eaf_text
lazy from asrkit.formats.textgrid import textgrid_text
lazy from asrkit.recognition.recordings import Recording, as_one_matrix, score_recordings
lazy from asrkit.records import Interval

RATE, SEED, EPOCHS = 16000, 9, 8
COPIES = {"test": 1, "hour": 10, "hours": 40}

Row = tuple[str, str, str, str]  # id, audio, text, speaker


def write(path: Path | str, lines: Iterable[str]) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def write_audio(path: Path, samples: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)


def link(path: Path, audio: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.hardlink_to(audio)


def write_kaldi(directory: Path, rows: list[Row]) -> None:
    for column, name in enumerate(("wav.scp", "text", "utt2spk"), start=1):
        write(directory / name, (f"{row[0]} {row[column]}" for row in rows))


def noise(generator: np.random.Generator, seconds: int = 1) -> np.ndarray:
    return generator.integers(-999, 999, seconds * RATE, np.int16)


def sentence(generator: np.random.Generator) -> str:
    return " ".join(f"w{word}" for word in generator.integers(0, 5000, 12))


def write_standard_layouts(directory: Path, rows: list[Row]) -> None:
    phones = sorted(PHONES_61)[:10]
    for number, group in enumerate(batched(rows, 8, strict=False)):
        chapter = directory / f"librispeech/train-clean/{number}/1"
        write(chapter / f"{number}-1.trans.txt", (f"{number}-1-{at} {row[2]}" for at, row in enumerate(group)))
        speaker = directory / f"timit/dr1-mz{chr(97 + number // 260)}{chr(97 + number // 10 % 26)}{number % 10}"
        for at, (key, audio, text, _) in enumerate(group):
            for path in chapter / f"{number}-1-{at}", speaker / f"sx{at}", directory / f"sphinx/wav/{number}/{key}":
                link(path.with_suffix(".wav"), audio)
            for suffix, labels in (".wrd", text.split()), (".phn", phones):
                write(speaker / f"sx{at}{suffix}", (f"{i}000 {i + 1}000 {label}" for i, label in enumerate(labels)))
    write(directory / "sphinx/etc/noise_train.fileids", (f"{at // 8}/{row[0]}" for at, row in enumerate(rows)))
    write(directory / "sphinx/etc/noise_train.transcription", (f"{row[2]} ({row[0]})" for row in rows))


def files(directory: Path, count: int) -> None:
    generator, rows = np.random.default_rng(SEED), []
    for number in range(count):
        speaker = f"s{number // min(100, count // 10):04}"
        write_audio(path := directory / "audio" / speaker / f"{number:06}.wav", noise(generator))
        write(path.with_suffix(".txt"), [text := sentence(generator)])
        rows.append((f"{speaker}-{number:06}", str(path), text, speaker))
    write(directory / "table.csv", ["id,audio,text,speaker", *map(",".join, rows)])
    write_kaldi(directory, rows)
    if count <= 4000:
        write_standard_layouts(directory, rows)
    for command in ("prep", "kaldi", directory), ("features",):
        run(*ASRKIT, *command, directory / "exp")


def intervals(directory: Path, count: int) -> None:
    generator, audio = np.random.default_rng(SEED), directory / "textgrid/talk.wav"
    write_audio(audio, noise(generator, count))
    link(directory / "elan/talk.wav", str(audio))
    tier = [Interval(sentence(generator), second, second + 0.9) for second in range(count)]
    write(directory / "textgrid/talk.TextGrid", [textgrid_text({"speech": tier}, 0, count)])
    write(directory / "elan/talk.eaf", [eaf_text({"a": {"speech": tier}}, directory / "elan/talk.wav")])
    write_kaldi(directory, [(f"a-{item.start:05}", "", item.label, "a") for item in tier])
    write(directory / "wav.scp", [f"talk {audio}"])
    write(directory / "segments", (f"a-{item.start:05} talk {item.start} {item.end}" for item in tier))


def utterances(directory: Path) -> None:
    """AN4's test set as WAV files with their texts, and one five-second file."""
    for item in read_sphinx(DATA / "an4").sets["test"]:
        write_audio(path := directory / f"test/{item.id}.wav", soundfile.read(item.audio, dtype="int16")[0])
        write(path.with_suffix(".txt"), [" ".join(item.words).lower()])
    short = min(sorted(directory.glob("test/*.wav")), key=lambda path: abs(soundfile.info(path).duration - 5))
    for suffix in ".wav", ".txt":
        link(directory / f"short/speech{suffix}", str(short.with_suffix(suffix)))
        for copy in range(COPIES["hour"]):
            for path in directory.glob(f"test/*{suffix}"):
                link(directory / f"hour/{copy}-{path.name}", str(path))


def test_rows(copies: int, audio_of: Callable[[Path], Path] = Path.absolute) -> list[Row]:
    return [
        (f"{copy:03}{path.stem}", str(audio_of(path)), path.with_suffix(".txt").read_text().strip().upper(), speaker)
        for copy in range(copies)
        for path in sorted(Path("utterances/test").glob("*.wav"))
        for speaker in [f"{copy:03}{path.stem.partition('-')[0]}"]
    ]


def joined(directory: Path) -> None:
    for name in "short", "test", "hour":
        paths = sorted(Path("utterances", name).glob("*.wav"))
        write_audio(directory / name / "speech.wav", np.concatenate([soundfile.read(path)[0] for path in paths]))
        write(directory / name / "speech.txt", (path.with_suffix(".txt").read_text().strip() for path in paths))
    run("sox", directory / "test/speech.wav", "-r", 44100, "-c", 2, directory / "test/speech.mp3")


def recordings(directory: Path, copies: int, suffix: str | None) -> None:
    """With a suffix, they are at 44.1 kHz in stereo, and Kaldi reads them through sox."""

    def converted(path: Path) -> Path:
        if not (target := (directory / path.name).with_suffix(suffix)).exists():
            run("sox", path, "-r", 44100, "-c", 2, target)
        return target

    directory.mkdir()
    write_kaldi(directory, rows := test_rows(copies, converted if suffix else Path.absolute))
    source = "sox {} -t wav -b 16 -r 16000 -c 1 - |" if suffix else "{}"
    for job in range(KALDI_JOBS):
        write(directory / f"{job}.scp", (f"{row[0]} {source.format(row[1])}" for row in rows[job::KALDI_JOBS]))
    run(*ASRKIT, "prep", "kaldi", directory, directory / "exp", "--set", "train")


def text(directory: Path) -> None:
    lines = gzip.decompress((DATA / "english.txt.gz").read_bytes()).decode().splitlines()
    random.Random(SEED).shuffle(lines)
    for name, chosen in ("small", lines[: len(lines) // 77]), ("large", lines):
        write(directory / name, chosen)
        write(directory / f"{name}.marked", (f"<s> {line} </s>" for line in chosen))
        run(*ASRKIT, "lm", "--text", directory / name, "-o", directory / f"{name}.arpa")


def scoring(directory: Path) -> None:
    """Stretches of English, with a tenth of the words replaced, 3% dropped and 2% added."""
    words, generator = Path("text/large").read_text().split() * 2, random.Random(SEED)

    def misheard(word: str) -> list[str]:
        other = generator.choice(words)
        return generator.choices([[word], [other], [], [word, other]], [85, 10, 3, 2])[0]

    for name, count, length in ("small", 100, 12), ("large", 100_000, 18), ("long", 1, 30_000):
        references = [words[number * length : (number + 1) * length] for number in range(count)]
        hypotheses = [[heard for word in line for heard in misheard(word)] for line in references]
        for side, lines in ("ref", references), ("hyp", hypotheses):
            rows = [(f"s{number // 100:04}-{number:06}", " ".join(line)) for number, line in enumerate(lines)]
            write(directory / f"{name}.{side}", map(" ".join, rows))
            write(directory / f"{name}.{side}.trn", (f"{line} ({key})" for key, line in rows))


def training_set(directory: Path, is_large: bool) -> None:
    if is_large:
        run(*ASRKIT, "prep", "sphinx", DATA / "an4", directory)
    else:
        run(*ASRKIT, "prep", "kaldi", "wav1", directory, "--set", "train")
    run(*ASRKIT, "train", directory, "training.epochs=1")  # for its features


def an4(exp: Path) -> None:
    run(*ASRKIT, "prep", "sphinx", DATA / "an4", exp)
    for name in "hour", "hours":
        write_kaldi(Path("kaldi", name), test_rows(COPIES[name]))
        run(*ASRKIT, "prep", "kaldi", Path("kaldi", name), exp, "--set", name)
    run(*ASRKIT, "lm", exp)
    for name, settings in MODELS.items():
        run(*ASRKIT, "train", exp, "--name", name, f"training.epochs={EPOCHS}", *settings.split())
    for name in "test", "hours":
        for model in "default", "bpe":
            run(*ASRKIT, "decode", exp, "--set", name, "--model", model)
            run(*ASRKIT, "align", exp, "--set", name, "--model", model, "--plain")
        run(*ASRKIT, "export", "features", exp, "--set", name, "-o", Path("kaldi", name, "exported"))


def timed(exp: Path) -> None:
    """A copy whose results can be removed between runs."""
    shutil.copytree("an4", exp, ignore=shutil.ignore_patterns("decode", "align"))
    run(*ASRKIT, "decode", exp, "--set", "hour")


def scores(directory: Path) -> None:
    """Each model's log-probabilities for the test set."""
    directory.mkdir()
    paths = sorted(Path("utterances/test").glob("*.wav"))
    for name, source in (HUB_MODELS | {name: f"an4/models/{name}" for name in MODELS}).items():
        model = asrkit.Recognizer(source, device="cpu").model
        with torch.inference_mode():
            heard = score_recordings(model, [Recording(path) for path in paths])
            np.savez(directory / f"{name}.npz", *(as_one_matrix(pieces, model) for _, pieces in heard))
        tokens = [token.lower() for token in model.units.tokens]
        about = {"tokens": tokens, "blank": model.units.blank, "topology": asdict(model.topology)}
        (directory / f"{name}.json").write_text(json.dumps(about))


def once(name: str, make: Callable[..., None], *arguments: object) -> None:
    if not (done := Path(f"{name}.done")).exists():
        print(f"Writing {name}", flush=True)
        shutil.rmtree(name, ignore_errors=True)
        make(Path(name).absolute(), *arguments)
        done.touch()


def main() -> None:
    for make in utterances, joined, text, scoring:
        once(make.__name__, make)
    for count in 100, 4000:
        once(f"intervals{count}", intervals, count)
    for count in 100, 4000, 100_000:
        once(f"files{count}", files, count)
    for name, suffix, most in ("wav", None, 100), ("stereo", ".wav", 20), ("mp3", ".mp3", 20):
        for copies in 1, most:
            once(f"{name}{copies}", recordings, copies, suffix)
    once("train-small", training_set, False)
    once("train-large", training_set, True)
    for make in an4, timed, scores:
        once(make.__name__, make)
    for name, hub_id in HUB_MODELS.items() if find_spec("onnx") else ():
        once(f"onnx/{name}", export_for_onnx_runtime, hub_id)


if __name__ == "__main__":
    main()
