"""`prep folder --cut`: long recordings become training utterances, by aligning their transcripts."""

from contextlib import suppress
from dataclasses import replace

from asrkit.alignment.cutting import excerpts
from asrkit.console import inform, progress
from asrkit.errors import AsrkitError
from asrkit.formats.audio import audio_length
from asrkit.records import UNSPLIT, AlignOptions, Corpus, Segment, Utterance
from asrkit.stages.align_recording import announce_language, new_aligner

LONGEST_UNCUT_SECONDS = 20


def _long_ones(utterances: list[Utterance]) -> list[tuple[Utterance, float]]:
    found = []
    for utterance in utterances:
        with suppress(AsrkitError):  # `prep` names it with the other faults
            samples, rate = audio_length(utterance.audio)
            found += [(utterance, samples / rate)] * (samples > LONGEST_UNCUT_SECONDS * rate)
    return found


def cut_long_recordings(corpus: Corpus, model: str, options: AlignOptions, channel: int | None = None) -> Corpus:
    whole_corpus = corpus.sets[UNSPLIT]
    if corpus.problems:  # `prep` will stop at them, so aligning would be in vain
        return corpus
    if not (long_ones := _long_ones(whole_corpus)):
        inform(f"No recording is over {LONGEST_UNCUT_SECONDS} s, so none is cut.")
        return corpus
    aligner, total = new_aligner(model, options), sum(seconds for _, seconds in long_ones)
    inform(f"Aligning {len(long_ones)} long recordings with the model {aligner.location.shown}.")
    with progress("Aligning", total) as advance:
        results = list(
            aligner.align_each(((item.audio, " ".join(item.words)) for item, _ in long_ones), advance, channel)
        )
    announce_language(results[0].is_english, options)

    cut: list[Utterance] = []
    left_out, unheard = dict(corpus.left_out), dict(corpus.unheard)
    for (whole, _), result in zip(long_ones, results, strict=True):
        if not result.matches:
            left_out.setdefault("recordings whose text does not match", []).append(whole.id)
            unheard[whole.id] = whole.words
            continue
        for start, end, words, is_sure in excerpts(result):
            key, segment = f"{whole.id}-{round(start * 1000):08}", Segment(whole.id, start, end)
            cut.append(replace(whole, id=key, words=words, segment=segment, is_doubtful=not is_sure))
        for start, end in result.untranscribed:
            left_out.setdefault("stretches with no text", []).append(f"{whole.id} {start:.1f}-{end:.1f} s")
        for index in result.unspoken:
            left_out.setdefault("words that were not spoken", []).append(result.words[index].word)
    if all(item.is_doubtful for item in cut):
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
    return replace(corpus, sets={UNSPLIT: short + cut}, left_out=left_out, unheard=unheard)
