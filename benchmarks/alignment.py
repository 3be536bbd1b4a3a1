"""Alignment beside its peers: boundary errors, imperfect transcripts, and hours of audio.

usage: python benchmarks/alignment.py DIR [boundaries] [mismatches] [lengths]

DIR is for the audio that it makes. Needs `pip install pocketsphinx`, and sox on PATH.
"""

import gzip
import json
import random
import re
import sys
from functools import partial
from pathlib import Path

import alignment_peers as peers
import numpy as np
import soundfile
import torch
from timing import DATA, median_seconds, print_table, run, whole_command

import asrkit
from asrkit.corpora.timit import read_timit
from asrkit.corpora.timit_protocol import SCORING_MAP
from asrkit.records import BUILTIN_MODEL, DEFAULT_ALIGNMENT_MODEL, DEFAULT_MODEL, Interval
from asrkit.scoring.boundaries import score_boundaries

SETS = read_timit(DATA / "timit-sample", 61).sets
UTTERANCES = [item for items in SETS.values() for item in items]
HELD_OUT = SETS["dev"] + SETS["test"]  # every setting was chosen on the others


def sentence(item):
    return item.audio.with_suffix(".txt").read_text().split(maxsplit=2)[2].strip()


def joined(items, path):
    """Write them end to end, and return each one's words on that clock."""
    times, offset = [], 0.0
    with soundfile.SoundFile(path, "w", 16000, 1) as file:
        for item in items:
            file.write(samples := soundfile.read(item.audio)[0])
            times.append([Interval(word, offset + start, offset + end) for word, start, end, _ in item.word_times])
            offset += len(samples) / 16000
    return times


def errors(items, found, of_phones=False):
    reference = {item.id: item.phone_times if of_phones else item.word_times for item in items}
    return score_boundaries(reference, found, of_phones, SCORING_MAP)


def boundaries(directory):
    wide = [item.audio for item in UTTERANCES]
    narrow = [directory / f"{item.id}.wav" for item in UTTERANCES]
    for source, target in zip(wide, narrow, strict=True):
        run("sox", "-R", source, "-r", 8000, "-e", "mu-law", target, "gain", "-n", -6, "sinc", "300-3400")
    texts, default = list(map(sentence, UTTERANCES)), asrkit.Aligner(device="cpu")

    def together(aligner, paths):
        return list(aligner.align_each(zip(paths, texts, strict=True)))

    def alone(aligner, paths):
        return list(map(aligner.align, paths, texts, strict=True))

    def peer(align, paths):
        return [align(path, item.words) for path, item in zip(paths, UTTERANCES, strict=True)]

    other_language, sphinx = asrkit.Aligner(language="xx", device="cpu"), peers.with_pocketsphinx()
    builtin = asrkit.Aligner(BUILTIN_MODEL)
    systems = {
        "asrkit": partial(together, default, wide),
        "asrkit, each sentence alone": partial(alone, default, wide),
        "asrkit, with Parakeet": partial(together, asrkit.Aligner(DEFAULT_MODEL, device="cpu"), wide),
        "asrkit `--model builtin`": partial(together, builtin, wide),
        "asrkit, no English rules": partial(together, other_language, wide),
        "asrkit, no English rules, alone": partial(alone, other_language, wide),
        "asrkit `--plain`": partial(together, asrkit.Aligner(plain=True, device="cpu"), wide),
        "PocketSphinx": partial(peer, sphinx, wide),
        "torchaudio": partial(peer, peers.with_torchaudio(), wide),
        "Telephone: asrkit": partial(together, default, narrow),
        "Telephone: asrkit, alone": partial(alone, default, narrow),
        "Telephone: asrkit `--model builtin`": partial(together, builtin, narrow),
        "Telephone: PocketSphinx": partial(peer, sphinx, narrow),
    }
    results, rows = {}, []
    seconds = median_seconds({name: lambda name=name: results.update({name: systems[name]()}) for name in systems}, 3)
    for name, aligned in results.items():
        by_id = dict(zip((item.id for item in UTTERANCES), aligned, strict=True))
        words = {key: getattr(result, "word_intervals", result) for key, result in by_id.items()}
        score, phones = errors(UTTERANCES, words), ""
        if getattr(aligned[0], "is_english", False):
            phones = errors(UTTERANCES, {key: result.phone_intervals for key, result in by_id.items()}, True)
            phones = f"{phones['mean_error_ms']:.1f} ms ({phones['unmatched']} of {phones['reference_tokens']})"
        means = (f"{found['mean_error_ms']:.1f} ms" for found in (score, errors(HELD_OUT, words)))
        shares = " / ".join(f"{score[f'within_{limit}_ms']:.0f}" for limit in (10, 20, 50))
        rows.append([name, *means, f"{shares}%", score["unmatched"], phones, f"{seconds[name]:.1f} s"])
    print_table(["Aligner", "Words", "Held out", "Within 10 / 20 / 50 ms", "Untimed", "Phones", "Time"], rows)


def mismatch_row(model, audio, items, times, foreign):
    aligner, near, flagged, false_gaps, ranked = asrkit.Aligner(model, device="cpu"), [], [], 0, []
    for seed in range(5):
        choose = random.Random(seed)
        removed, added = (set(choose.sample(range(len(items)), len(items) // 10)) for _ in range(2))
        lines, truth, extra = [], [], []
        for index, words in enumerate(times):
            if index in added:
                lines.append(choose.choice(foreign))
                extra.append(range(len(truth), len(truth) + len(lines[-1])))
                truth += [None] * len(lines[-1])
            if index not in removed:
                lines.append([word.label for word in words])
                truth += words
        result = aligner.align(audio, "\n".join(map(" ".join, lines)))
        near += [
            ours.start is not None and max(abs(ours.start - true.start), abs(ours.end - true.end)) <= 0.1
            for ours, true in zip(result.words, truth, strict=True)
            if true
        ]
        flagged += [np.mean([result.words[at].status == "missing" for at in places]) > 0.8 for places in extra]
        spans = np.array([(times[index][0].start, times[index][-1].end) for index in removed])
        gaps = np.array(result.untranscribed)
        shared = (np.minimum(spans[:, 1:], gaps[:, 1]) - np.maximum(spans[:, :1], gaps[:, 0])).clip(min=0)
        flagged += list(shared.sum(axis=1) > 0.8 * (spans[:, 1] - spans[:, 0]))
        false_gaps += (shared.sum(axis=0) == 0).sum()

        said = [word.label for words in times for word in words]
        written = [choose.choice(choose.choice(foreign)) if choose.random() < 0.05 else word for word in said]
        confidences = np.array([word.confidence for word in aligner.align(audio, " ".join(written)).words])
        is_wrong = np.array(said) != np.array(written)
        ranked.append((confidences[is_wrong, None] < confidences[~is_wrong]).mean())
    noticed = [
        not found.matches
        for found in aligner.align_each(zip((i.audio for i in items), map(" ".join, foreign), strict=False))
    ]
    shares = f"{np.mean(near):.1%}", f"{sum(flagged)} of {len(flagged)}", false_gaps, f"{np.mean(ranked):.1%}"
    return [model, *shares, f"{sum(noticed)} of {len(noticed)}"]


def mismatches(directory):
    items = random.Random(0).sample(UTTERANCES, len(UTTERANCES))
    times = joined(items, audio := directory / "joined.flac")
    with gzip.open(DATA / "english.txt.gz", "rt") as file:
        foreign = [line.split() for line in file if re.fullmatch(r"([a-z']+ ){4,12}[a-z']+\n", line)]
    models = DEFAULT_ALIGNMENT_MODEL, DEFAULT_MODEL, BUILTIN_MODEL
    rows = [mismatch_row(model, audio, items, times, foreign) for model in models]
    header = ["Model", "Within 100 ms", "Flagged", "False stretches", "Wrong word ranked lower", "Wrong text reported"]
    print_table(header, rows)


def lengths(directory):
    rows, audio, text = [], directory / "long.flac", directory / "long.txt"
    for count in 1, 1, 96, 1200, 3600:  # the first run warms the caches
        choose = random.Random(count)
        items = [item for _ in range(count // 96 + 1) for item in choose.sample(UTTERANCES, 96)][:count]
        times = joined(items, audio)
        text.write_text("\n".join(map(sentence, items)))
        output, megabytes, seconds = whole_command("align", "--audio", audio, "--text", text, "--device", "cpu")
        result = json.loads(output)
        found = [Interval(*list(word.values())[:3]) for word in result["words"] if word["status"] == "aligned"]
        row = [f"{result['duration'] / 60:.2f} min", f"{seconds:.1f} s", f"{megabytes:.0f} MB"]
        for part in times[:96], times[: max(96, count // 96 * 96)][-96:]:
            reference = [word for words in part for word in words]
            within = [word for word in found if reference[0].start < (word.start + word.end) / 2 < reference[-1].end]
            row.append(f"{score_boundaries({'': reference}, {'': within}, False)['mean_error_ms']:.1f} ms")
        rows.append([*row, len(result["words"]) - len(found)])
    print_table(["Audio", "Time", "Peak memory", "First 96 sentences", "Last 96", "Words called missing"], rows[1:])


def main() -> None:
    torch.manual_seed(0)
    (directory := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for part in lengths, boundaries, mismatches:  # lengths, while this process is small
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            part(directory)


if __name__ == "__main__":
    main()
