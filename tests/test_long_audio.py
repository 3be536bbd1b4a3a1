"""The pieces that let a recording of any length through: reading, resampling, windows, seams and subtitles."""

import re
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from asrkit.corpora.demo import example_speech
from asrkit.ctc.topology import Topology
from asrkit.features.resampling import resample, resample_blocks
from asrkit.formats import audio
from asrkit.formats.subtitles import srt_text, vtt_text
from asrkit.recognition.batches import run_in_batches
from asrkit.recognition.seams import Scores, joined
from asrkit.recognition.windows import cut_windows
from asrkit.records import Interval

RATE, HOP = 16000, 320
SPEECH = np.concatenate(example_speech(30))


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
def test_blocks_are_the_whole_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(audio, "_BLOCK_VALUES", 5000)
    soundfile.write(path := tmp_path / f"a.{suffix}", np.stack([SPEECH[:60_000], SPEECH[-60_000:]], axis=1), RATE)
    np.testing.assert_allclose(
        np.concatenate(list(audio.read_blocks(path))), soundfile.read(path)[0].mean(axis=1), atol=1e-6
    )
    assert sum(map(len, audio.read_blocks(path, 1.0, 2.5))) == 1.5 * RATE


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 44101, 48000])
def test_resampling_in_blocks_gives_the_same_samples(rate):
    samples = SPEECH[:50_001]
    blocks = resample_blocks(np.split(samples, [1, 7, 9000, 9001, 30_000]), rate, RATE)
    np.testing.assert_allclose(np.concatenate(list(blocks)), resample(samples, rate, RATE), atol=1e-5)


@pytest.mark.parametrize("noise", [0, 0.01, 1])
@pytest.mark.parametrize("gain", [1, 1e-3])
def test_windows_cover_all_speech_however_faint_or_noisy(noise, gain):
    random = np.random.default_rng(0)
    samples = np.concatenate([SPEECH[:400_000], np.zeros(20 * RATE), SPEECH[400_000:]])
    is_speech = abs(samples) > 0.02
    samples = (gain * (samples + random.normal(0, noise * SPEECH.std(), len(samples)))).astype(np.float32)
    windows, covered = list(cut_windows(np.array_split(samples, 50), RATE, HOP, 8)), np.zeros(len(samples), int)
    for window in windows:
        assert window.start % HOP == 0
        assert np.array_equal(window.samples, samples[window.start :][: min(len(window.samples), 8 * RATE)])
        covered[window.start :][: len(window.samples)] += 1
    assert covered[is_speech].all()
    assert covered.max() <= 2
    assert not covered[400_000 + 3 * RATE :][: 14 * RATE].any()
    assert [window.start for window in cut_windows([samples], RATE, HOP, 8)] == [window.start for window in windows]


def test_only_a_little_is_read_ahead():
    read = []

    def endless():
        while True:
            read.append(RATE)
            yield SPEECH[len(read) % 40 * RATE :][:RATE]

    items = ((window.start, window.samples) for window in cut_windows(endless(), RATE, HOP, 8))
    results = run_in_batches(lambda batch: [len(samples) for samples in batch], items, 8 * RATE, torch.device("cpu"))
    starts = [next(results)[0] for _ in range(200)]
    results.close()
    assert starts == sorted(starts)
    assert sum(read) - starts[-1] < 100 * RATE * torch.get_num_threads()


@given(st.lists(st.integers(1, 30), min_size=20, max_size=20, unique=True), st.integers(0, 3), st.integers(0, 3))
def test_windows_that_time_labels_differently_join_without_loss(labels, left_lag, right_lag):
    def heard(first, end, lag):
        path = np.zeros(104, int)
        path[lag : 100 + lag : 5] = labels
        return Scores(first, np.log(np.eye(31, dtype=np.float32)[path[first:end]] + 1e-4))

    model = SimpleNamespace(topology=Topology(31), frame_shift=0.08)
    one, other = joined([heard(0, 62, left_lag), heard(38, 104, right_lag)], model)
    path = np.concatenate([one.log_probs, other.log_probs]).argmax(axis=1)
    assert [label for before, label in pairwise([0, *path]) if label not in (0, before)] == labels
    assert (one.first, one.end, other.end) == (0, other.first, 104)


@given(
    st.lists(st.tuples(st.integers(1, 14), st.floats(0.05, 1), st.sampled_from([0, 0, 0, 0.3, 5, 4000])), max_size=60)
)
def test_subtitles_are_readable_and_hold_every_word(shapes):
    words, time = [], 0.0
    for number, (letters, seconds, pause) in enumerate(shapes):
        words.append(Interval("abcdefg"[number % 7] * letters, time + pause, time := time + pause + seconds))
    cues, remaining = re.findall(r"(\d+)\n(\S+) --> (\S+)\n(.+?)\n\n", srt_text(words, time), re.DOTALL), iter(words)
    last_end = 0
    for expected_number, (number, *clocks, text) in enumerate(cues, start=1):
        start, end = (np.dot(list(map(int, re.split("[:,]", clock))), [3600, 60, 1, 0.001]) for clock in clocks)
        shown = [next(remaining) for _ in text.split()]
        assert (int(number), text.split()) == (expected_number, [word.label for word in shown])
        assert last_end <= start < end <= start + 7.001
        assert (start, min(end, shown[-1].end)) == pytest.approx((shown[0].start, shown[-1].end), abs=1e-3)
        assert len(text.splitlines()) <= 2
        assert max(map(len, text.splitlines())) <= 42
        assert all(other.start - one.end < 1 for one, other in pairwise(shown))
        last_end = end
    assert next(remaining, None) is None


def test_words_stay_text_in_subtitles():
    words = [Interval(label, n, n + 1) for n, label in enumerate(["<i>", "-->", "R&D", "{\\an8}"])]
    assert vtt_text(words, 4).splitlines()[3] == "&lt;i&gt; --&gt; R&amp;D {\\an8}"
    assert not set("<>{") & set(srt_text(words, 4).splitlines()[2])


@pytest.mark.parametrize(("lengths", "threads_each"), [([0, 800], 4), ([0, 800, 0, 800], 2), ([800] * 8, 1)])
def test_the_cores_are_shared_among_batches_that_hold_audio(lengths, threads_each):
    def note_threads(waveforms):
        return [torch.get_num_threads()] * len(waveforms)

    cores = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        items = [(length, np.zeros(length, np.float32)) for length in lengths]
        found = list(run_in_batches(note_threads, items, 1000, torch.device("cpu")))
    finally:
        torch.set_num_threads(cores)
    assert {threads for length, threads in found if length} == {threads_each}
