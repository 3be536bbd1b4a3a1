"""`prep folder --cut`: long recordings become training utterances, by aligning their transcripts."""

from dataclasses import replace

from asrkit.alignment.cutting import excerpts
from asrkit.console import inform, progress, warn
from asrkit.errors import AsrkitError, name_some, raise_problems
from asrkit.formats.audio import audio_length
from asrkit.records import UNSPLIT, AlignOptions, Corpus, Segment, Utterance
from asrkit.stages.align_recording import announce_language, new_aligner

LONGEST_UNCUT_SECONDS = 20


def _long_ones(utterances: list[Utterance]) -> list[tuple[Utterance, float]]:
    found, problems = [], []
    for utterance in utterances:
        try:
            samples, rate = audio_length(utterance.audio)
            found += [(utterance, samples / rate)] * (samples > LONGEST_UNCUT_SECONDS * rate)
        except AsrkitError as error:
            problems.append(str(error))
    raise_problems(problems)
    return found


def cut_long_recordings(corpus: Corpus, model: str, options: AlignOptions) -> Corpus:
    whole_corpus = corpus.sets[UNSPLIT]
    if not (long_ones := _long_ones(whole_corpus)):
        inform(f"No recording is over {LONGEST_UNCUT_SECONDS} s, so none is cut.")
        return corpus
    aligner, total = new_aligner(model, options), sum(seconds for _, seconds in long_ones)
    inform(f"Aligning {len(long_ones)} long recordings with the model {aligner.location.shown}.")
    with progress("Aligning", total) as advance:
        results = list(aligner.align_each(((item.audio, " ".join(item.words)) for item, _ in long_ones), advance))
    announce_language(results[0].is_english, options)

    cut: list[Utterance] = []
    left_out: dict[str, list[str]] = {}
    for (whole, _), result in zip(long_ones, results, strict=True):
        if not result.matches:
            left_out.setdefault("recordings whose text does not match", []).append(whole.id)
            continue
        for start, end, words, is_sure in excerpts(result):
            if is_sure:
                segment = Segment(whole.id, start, end)
                cut.append(replace(whole, id=f"{whole.id}-{round(start * 1000):08}", words=words, segment=segment))
            else:
                left_out.setdefault("doubtful stretches", []).append(f"{whole.id} {start:.1f}-{end:.1f} s")
        for start, end in result.untranscribed:
            left_out.setdefault("stretches with no text", []).append(f"{whole.id} {start:.1f}-{end:.1f} s")
        for index in result.unspoken:
            left_out.setdefault("words that were not spoken", []).append(result.words[index].word)
    for what, names in left_out.items():
        warn(f"left out {len(names)} {what}: {name_some(names)}")
    if not cut:
        raise AsrkitError(
            "no long recording matches its text; if the texts are right, give a --model for their language"
        )
    kept = sum((item.segment.end or 0.0) - item.segment.start for item in cut if item.segment)
    inform(f"Cut {total / 60:.1f} minutes into {len(cut)} utterances, which hold {kept / 60:.1f}.")
    long_audio = {item.audio for item, _ in long_ones}
    # In a data directory, either every utterance is a segment or none is.
    short = [
        replace(item, segment=Segment(item.id, 0.0, None)) for item in whole_corpus if item.audio not in long_audio
    ]
    return replace(corpus, sets={UNSPLIT: short + cut})
