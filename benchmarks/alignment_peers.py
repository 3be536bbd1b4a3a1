"""Other aligners, each as a function from an audio file and plain lower-case words to their intervals."""

import soundfile
lazy import torch
lazy import torchaudio

from asrkit.records import DEFAULT_ALIGNMENT_MODEL, Interval
lazy from asrkit.devices import has_fast_bfloat16

RATE = 16000


def waveform(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return samples if rate == RATE else torchaudio.functional.resample(torch.from_numpy(samples), rate, RATE).numpy()


def with_torchaudio():
    """As in torchaudio's tutorial, on the same model as asrkit's."""
    import transformers

    dtype = torch.bfloat16 if has_fast_bfloat16(torch.device("cpu")) else torch.float32
    model = transformers.AutoModelForCTC.from_pretrained(DEFAULT_ALIGNMENT_MODEL, dtype=dtype)
    ids = transformers.AutoTokenizer.from_pretrained(DEFAULT_ALIGNMENT_MODEL).get_vocab()

    def align(path, words):
        samples = torch.from_numpy(waveform(path))
        with torch.inference_mode():
            logits = model(torch.nn.functional.layer_norm(samples, samples.shape)[None].to(dtype)).logits
        targets = torch.tensor([[ids[letter] for letter in "|".join(words).upper()]])
        path, scores = torchaudio.functional.forced_align(logits.float().log_softmax(2), targets)
        spans, shift = torchaudio.functional.merge_tokens(path[0], scores[0]), len(samples) / RATE / logits.shape[1]
        found, first = [], 0
        for word in words:
            found.append(Interval(word, spans[first].start * shift, spans[first + len(word) - 1].end * shift))
            first += len(word) + 1
        return found

    return align


def with_pocketsphinx():
    """It gives up on a sentence with a word that its dictionary lacks."""
    from pocketsphinx import Decoder

    decoder = Decoder(samprate=RATE, lm=None, bestpath=False, loglevel="FATAL")

    def align(path, words):
        if not all(map(decoder.lookup_word, words)):
            return []
        decoder.set_align_text(" ".join(words))
        decoder.start_utt()
        decoder.process_raw((waveform(path) * 32767).astype("int16").tobytes(), full_utt=True)
        decoder.end_utt()
        spoken = (segment for segment in decoder.seg() or () if segment.word[0] not in "<[(")
        return [
            Interval(item.word.split("(")[0], item.start_frame / 100, (item.end_frame + 1) / 100) for item in spoken
        ]

    return align
