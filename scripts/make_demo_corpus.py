"""Synthesise asrkit/corpora/demo.zip: short sentences in TIMIT's layout, with phone and word times.

Needs flite (`apt-get install flite`). No sentence is spoken twice, so test sentences are never trained on.
"""

import io
import random
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from synthesis import RATE, flite, synthesise

from asrkit.corpora.demo import DEMO_ARCHIVE
from asrkit.corpora.timit import SYNTHETIC_MARKER

VOICES = {"slt": "f", "awb": "m", "rms": "m", "kal16": "m"}
# A "dialect" is a pace and a pitch, as factors. By the subset rule the last one holds dev and test.
DIALECTS = {"DR1": (0.85, 1.1), "DR2": (1.0, 1.0), "DR3": (0.92, 0.9), "DR4": (0.95, 1.04)}
SENTENCES_PER_SPEAKER = {"TRAIN": 36, "TEST": 20}
OPUS_COMPRESSION = 0.965  # about 15 kbit/s
NOISE_LEVEL = 3e-4  # a microphone's hiss; digital silence would be an outlier in log energies

WORDS = {
    "who": "baker sailor farmer teacher doctor child judge neighbour king thief",
    "did": "found painted carried dropped washed bought showed moved",
    "kind": "red green yellow heavy small broken shiny old",
    "thing": "box chair basket ladder window book spoon jacket toy wheel",
    "number": "two three four five six seven",
    "place": "garden kitchen village river bridge house",
    "near": "near behind under inside",
    "when": "today yesterday again twice",
    "whose": "the my your our",
}
PATTERNS = [
    "{whose} {who} {did} a {kind} {thing}",
    "{whose} {who} {did} {whose} {thing} {when}",
    "{whose} {kind} {thing} is {near} the {place}",
    "we {did} {number} {near} {whose} {place}",
    "she {did} {thing} number {number} {when}",
    "was the {who} {near} {whose} {kind} {place}",
]


class RandomWords(dict):
    def __init__(self, generator: random.Random) -> None:
        self.generator = generator

    def __missing__(self, slot: str) -> str:
        return self.generator.choice(WORDS[slot].split())


@cache
def phone_count(word: str, voice: str) -> int:
    return sum(phone != "pau" for phone in flite("-voice", voice, "-ps", "-t", word, "-o", "none"))


def word_times(sentence: str, phones: list, voice: str) -> list:
    spoken, words = [phone for phone in phones if phone[2] not in ("h#", "pau")], []
    for word in sentence.split():
        count = phone_count(word, voice)
        words.append((spoken[0][0], spoken[count - 1][1], word))
        del spoken[:count]
    assert not spoken, f"the words of {sentence!r} have other phones alone than together"
    return words


def as_opus(samples: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    soundfile.write(encoded, samples, RATE, "OPUS", format="OGG", compression_level=OPUS_COMPRESSION)
    return encoded.getvalue()


def main() -> None:
    generator, noise = random.Random(1), np.random.default_rng(1)
    files: dict[str, str | bytes] = {SYNTHETIC_MARKER: "Synthetic speech, made with CMU's flite.\n"}
    used: set[str] = set()
    for dialect, (pace, pitch) in DIALECTS.items():
        part = "TEST" if dialect == "DR4" else "TRAIN"
        for voice, sex in VOICES.items():
            for _ in range(SENTENCES_PER_SPEAKER[part]):
                sentence = ""
                while not sentence or sentence in used:
                    sentence = generator.choice(PATTERNS).format_map(RandomWords(generator))
                    sentence = sentence.replace(" a old", " an old")
                used.add(sentence)
                samples, phones = synthesise(sentence, voice, pace, pitch)
                for edge in 0, -1:
                    phones[edge] = (*phones[edge][:2], "h#")
                stem = f"{part}/{dialect}/{sex}{voice[:3]}{dialect[-1]}/SI{len(used)}".upper()
                files[f"{stem}.OPUS"] = as_opus(samples + noise.normal(0, NOISE_LEVEL, len(samples)))
                files[f"{stem}.TXT"] = f"0 {len(samples)} {sentence.capitalize()}.\n"
                for suffix, rows in ("PHN", phones), ("WRD", word_times(sentence, phones, voice)):
                    files[f"{stem}.{suffix}"] = "".join(f"{start} {end} {label}\n" for start, end, label in rows)
    with zipfile.ZipFile(DEMO_ARCHIVE, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    print(f"{DEMO_ARCHIVE}: {len(used)} sentences, {Path(DEMO_ARCHIVE).stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
