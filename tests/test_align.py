"""`align` and `prep folder --cut` from the outside: on tones with a tiny model, and on real speech with wav2vec2."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from praatio import textgrid
from tones import LEXICON, RATE, SYMBOL_SECONDS, TINY_MODEL, WORDS, speak, write_recording, write_tone_corpus

import asrkit
from asrkit.alignment import boundaries
from asrkit.corpora.timit import read_timit
from asrkit.features.resampling import resample
from asrkit.formats.ctm import read_ctm
from asrkit.formats.tables import read_table
from asrkit.records import Interval
from asrkit.scoring.boundaries import score_boundaries
from asrkit.stages import inference

TEXT = "“Ab, <béa> — é&\r\nBA!”"


@pytest.fixture
def one(trained, tmp_path):
    """The command that aligns one recording."""
    write_recording(tmp_path / "my talk.wav", "ab béa é ba")
    (tmp_path / "my talk.txt").write_text(TEXT, encoding="utf-16")
    return "align", "--model", trained, "--audio", tmp_path / "my talk.wav", "--text", tmp_path / "my talk.txt"


def test_every_format_holds_the_same_words_and_times(cli, one, tmp_path):
    outputs = {form: tmp_path / "new" / f"out.{form}" for form in ("json", "ctm", "TextGrid", "srt", "vtt")}
    output = cli(*one, *(part for path in outputs.values() for part in ("-o", path)))
    assert "does not look English" in output.err
    result = json.loads(outputs["json"].read_text("utf-8"))
    assert result == json.loads(cli(*one).out)
    assert [word["word"] for word in result["words"]] == TEXT.split()
    assert result["words"][2] == {"word": "—", "start": None, "end": None, "confidence": 0.0, "status": "missing"}
    timed = [(word["word"], word["start"], word["end"]) for word in result["words"] if word["status"] == "aligned"]
    assert [start for _, start, _ in timed] == pytest.approx(SYMBOL_SECONDS * np.array([1, 4, 8, 10]), abs=0.16)
    assert [(row.label, row.start, round(row.end, 3)) for row in read_ctm(outputs["ctm"])["my_talk"]] == timed
    grid = textgrid.openTextgrid(str(outputs["TextGrid"]), includeEmptyIntervals=False)
    assert [(row.label, row.start, row.end) for row in grid.getTier("words").entries] == timed
    assert "".join(row.label for row in grid.getTier("phones").entries) == "abbéaéba"
    assert "“Ab, ‹béa› — é& BA!”" in outputs["srt"].read_text("utf-8")
    assert "“Ab, &lt;béa&gt; — é&amp; BA!”" in outputs["vtt"].read_text("utf-8")


@pytest.mark.skipif(not shutil.which("praat"), reason="needs praat")
def test_praat_reads_the_textgrid(cli, one, tmp_path):
    (tmp_path / "my talk.txt").write_text('"ab" béa é ba', encoding="utf-8")
    cli(*one, "-o", tmp_path / "out.TextGrid")
    (tmp_path / "list.praat").write_text('Read from file: "out.TextGrid"\nList: "no", 3, "yes", "no"\n')
    listed = subprocess.run(
        ["praat", "--run", "--utf8", tmp_path / "list.praat"], capture_output=True, check=True
    ).stdout
    rows = [line.split("\t") for line in listed.decode().splitlines()[1:] if line]
    assert [row[2] for row in rows if row[1] == "words"] == ['"ab"', "béa", "é", "ba"]
    assert "".join(row[2] for row in rows if row[1] == "phones") == "abbéaéba"


def test_an_earlier_output_is_kept(cli, one, tmp_path):
    (tmp_path / "out.TextGrid").write_text("corrected by hand")
    cli(*one, "-o", tmp_path / "out.TextGrid")
    assert (tmp_path / "out.TextGrid.~1~").read_text() == "corrected by hand"


def test_bad_input_is_refused(cli, one, trained, tmp_path):
    assert "must end in" in cli(*one, "-o", tmp_path / "out.txt", status=2).err
    cli(*one, trained, status=2)
    cli(*one[:-2], status=2)
    assert "no such audio file" in cli(*one, "--audio", tmp_path / "none.wav", status=1).err
    (tmp_path / "empty.txt").write_text(" \n")
    assert "is empty" in cli(*one, "--text", tmp_path / "empty.txt", status=1).err
    assert "plain text" in cli(*one, "--text", tmp_path / "talk.srt", status=1).err
    (tmp_path / "long.txt").write_text("ab béa " * 200, encoding="utf-8")
    assert "too short for the text" in cli(*one, "--text", tmp_path / "long.txt", "--complete", status=1).err


@pytest.mark.parametrize("samples", [0, 100, RATE])
def test_silence_matches_no_text(cli, one, tmp_path, samples):
    soundfile.write(tmp_path / "my talk.wav", np.zeros(samples), RATE)
    assert "does not match" in cli(*one, "-o", tmp_path / "out.json", "-o", tmp_path / "out.srt", status=1).err
    assert json.loads((tmp_path / "out.json").read_text("utf-8"))["matches"] is False
    assert not (tmp_path / "out.srt").exists()


def test_an_experiment_without_its_audio_is_aligned_roughly_until_it_is_back(cli, trained, tmp_path):
    write_recording(tmp_path / "extra/one.wav", "ab béa")
    cli("prep", "folder", tmp_path / "extra", trained, "--set", "extra")
    cli("features", trained)
    (tmp_path / "extra").rename(tmp_path / "away")
    assert "cannot be refined" in cli("align", trained, "--set", "extra").err
    assert len(read_ctm(trained / "align/default/extra/words.ctm")["one"]) == 2
    (tmp_path / "away").rename(tmp_path / "extra")
    assert not cli("align", trained, "--set", "extra", "--json")["skipped"]


def test_a_set_with_a_long_utterance_is_heard_in_windows(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "_LONGEST_HEARD_WHOLE", 20)
    said = " ".join(np.random.default_rng(1).choice(WORDS, 60))
    write_recording(tmp_path / "long/one.wav", said)
    cli("prep", "folder", tmp_path / "long", trained, "--set", "long")
    cli("align", trained, "--set", "long")
    assert not list(trained.glob("features/*/long"))
    ends = SYMBOL_SECONDS * np.cumsum([len(word) + 1 for word in said.split()])
    found = read_ctm(trained / "align/default/long/words.ctm")["one"]
    assert [word.end for word in found] == pytest.approx(ends, abs=0.17)


def test_a_phone_model_takes_its_experiments_lexicon_and_any_variant(cli, tmp_path):
    (tmp_path / "lexicon").write_text(LEXICON + "x A B A\nx B A B\n", encoding="utf-8")
    corpus, exp = write_tone_corpus(tmp_path / "tones"), tmp_path / "exp"
    write_recording(corpus / "s0/x.wav", "é bab ab béa")
    (corpus / "s0/x.txt").write_text("é x ab béa", encoding="utf-8")
    cli("prep", "folder", corpus, exp, "--lexicon", tmp_path / "lexicon", "--set", "train")
    cli("train", exp, *TINY_MODEL, "units.kind=phones", "training.epochs=20")
    result = asrkit.Aligner(exp).align(corpus / "s0/x.wav", "É, x ab béa.")
    assert " ".join(phone.phone for phone in result.phones) == "E B A B A B B E A"

    cli("align", exp, "--set", "train")
    given = "criterion.kind=framewise", "criterion.alignment=align/default/train/phones.ctm", "units.kind=phones"
    assert "other labels" not in cli("train", exp, *TINY_MODEL, *given, "training.epochs=1", "--name", "again").err
    moved = shutil.copytree(exp / "models/default", tmp_path / "moved")
    with pytest.raises(asrkit.AsrkitError, match="give --lexicon"):
        asrkit.Aligner(moved).align(corpus / "s0/x.wav", "é x ab béa")


def test_a_long_recording_is_cut_into_what_its_text_covers(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(boundaries, "_BATCH_FRAMES", 1500)
    random = np.random.default_rng(0)
    said = [" ".join(random.choice(WORDS, 5)) for _ in range(30)]
    said[10] = "é é é é é é é é"
    waveforms = [np.concatenate([speak(text), speak("")]) for text in said]
    write_recording(tmp_path / "book/short.wav", "ab ba")
    soundfile.write(tmp_path / "book/long.flac", np.concatenate(waveforms), RATE)
    (tmp_path / "book/long.txt").write_text(". ".join(said[:10] + said[11:]), encoding="utf-8")
    output = cli("prep", "folder", tmp_path / "book", trained, "--set", "book", "--cut", "--model", trained)
    assert "left out 1 stretches with no text" in output.err
    cli("decode", trained, "--set", "book")
    text, heard = (read_table(trained / path) for path in ("data/book/text", "decode/default/book/best-path/text"))
    assert text["short"] == "ab ba"
    assert sum(len(words.split()) for words in text.values()) > 130
    assert np.mean([heard[key] == words.replace(".", "") for key, words in text.items()]) > 0.85


def test_two_long_recordings_with_one_id_are_refused(cli, trained, tmp_path):
    random = np.random.default_rng(2)
    write_recording(tmp_path / "book/a b.wav", " ".join(random.choice(WORDS, 50)))
    write_recording(tmp_path / "book/a_b.wav", "___" + " ".join(random.choice(WORDS, 50)))
    command = "prep", "folder", tmp_path / "book", trained, "--set", "book", "--cut", "--model", trained
    assert "would both have the id a_b;" in cli(*command, status=1).err


def test_the_builtin_model_needs_no_download(cli, tmp_path):
    cli("prep", "demo", tmp_path)
    assert cli("align", tmp_path, "--model", "builtin", "--json")["left_out"] == 0
    words = cli("score", tmp_path, "--model", "builtin", "--alignment", "--json")["words"]
    assert words["unmatched"] == 0
    assert words["mean_error_ms"] < 25  # from the synthesiser's own times


def test_a_spelt_word_is_read_as_letters_and_phones_as_phones():
    builtin = asrkit.Aligner("builtin", language="en")
    assert builtin.speller("m c k e e s r o c k s".split()).is_english
    assert not builtin.speller("m ah k iy z".split()).is_english


@pytest.fixture(scope="module")
def aligner():
    try:
        return asrkit.Aligner()
    except asrkit.AsrkitError as error:
        pytest.skip(str(error)) if "cannot get the model" in str(error) else pytest.fail(str(error))


@pytest.fixture(scope="module")
def speech(real_data):
    """Three speakers' utterances, each with its sentence as written."""
    if not (directory := real_data("timit-sample")):
        pytest.skip("needs the TIMIT sample")
    utterances = read_timit(directory).sets["train"][:24]
    return [(item, item.audio.with_suffix(".txt").read_text().split(maxsplit=2)[2]) for item in utterances]


def mean_error(speech, results):
    reference = {item.id: item.word_times for item, _ in speech}
    score = score_boundaries(reference, dict(zip(reference, (r.word_intervals for r in results), strict=True)), False)
    assert score["unmatched"] == 0
    return score["mean_error_ms"]


def test_real_boundaries_are_near_the_phoneticians(speech, aligner, tmp_path, monkeypatch):
    score, heard = aligner.model.score_waveforms, {}

    def score_each_once(waveforms):
        """The network is nearly all of the cost, and two of these hear the same audio."""
        if new := [samples for samples in waveforms if samples.tobytes() not in heard]:
            heard.update(zip((samples.tobytes() for samples in new), score(new), strict=True))
        return [heard[samples.tobytes()] for samples in waveforms]

    monkeypatch.setattr(aligner.model, "score_waveforms", score_each_once)
    pairs = [(item.audio, text) for item, text in speech]
    assert mean_error(speech, aligner.align_each(pairs)) < 17
    assert mean_error(speech, asrkit.Aligner("builtin").align_each(pairs)) < 17
    assert mean_error(speech, (aligner.align(*pair) for pair in pairs)) < 19
    for index, (audio, text) in enumerate(pairs):
        pairs[index] = tmp_path / f"{index}.wav", text
        soundfile.write(pairs[index][0], resample(soundfile.read(audio, dtype="float32")[0], RATE, 8000), 8000, "ULAW")
    assert mean_error(speech, aligner.align_each(pairs)) < 20


def test_real_mismatches_are_flagged_and_move_nothing(speech, aligner, tmp_path):
    waveforms = [soundfile.read(item.audio)[0] for item, _ in speech]
    soundfile.write(tmp_path / "joined.flac", np.concatenate(waveforms), RATE)
    offsets = np.cumsum([0, *map(len, waveforms)]) / RATE
    lines, foreign = [text for _, text in speech], "Seventeen purple elephants wandered home."
    kept = [index for index in range(len(lines)) if index not in (0, 11)]
    text = "\n".join([*(lines[index] for index in kept[:15]), foreign, *(lines[index] for index in kept[15:])])
    result = aligner.align(tmp_path / "joined.flac", text)

    assert " ".join(result.words[index].word for index in result.unspoken) == foreign
    unwritten = [
        (offsets[at] + speech[at][0].word_times[0].start, offsets[at] + speech[at][0].word_times[-1].end)
        for at in (0, 11)
    ]
    assert np.array(result.untranscribed) == pytest.approx(np.array(unwritten), abs=0.2)
    reference = [
        Interval(label, offsets[at] + start, offsets[at] + end)
        for at in kept
        for label, start, end, _ in speech[at][0].word_times
    ]
    assert score_boundaries({"all": reference}, {"all": result.word_intervals}, False)["mean_error_ms"] < 17
    assert not aligner.align(speech[0][0].audio, lines[1]).matches


def test_an_experiment_with_no_model_is_aligned_and_scored(cli, aligner, real_data, speech, tmp_path):
    cli("prep", "timit", real_data("timit-sample"), tmp_path, "--set", "dev")
    assert "has not been aligned" in cli("score", tmp_path, "--set", "dev", "--alignment", status=1).err
    output = cli("align", tmp_path, "--set", "dev")
    assert "wav2vec2-base-960h" in output.err
    assert "Reading the text as English" in output.err
    score = cli("score", tmp_path, "--set", "dev", "--json")
    assert max(score["words"]["mean_error_ms"], score["phones"]["mean_error_ms"]) < 20
