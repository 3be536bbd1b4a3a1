"""The stages together: what they write, what they skip, and what goes stale."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from praatio import textgrid
from tones import RATE, SYMBOL_SECONDS, TINY_MODEL, speak, write_recording

from asrkit.formats.ctm import read_ctm
from asrkit.formats.tables import read_table
from asrkit.stages import decode, fingerprints


def stale_stages(cli, exp):
    return {row["path"] for row in cli("status", exp, "--json")["stages"] if row["state"] != "done"}


@pytest.fixture
def with_extra_set(cli, trained, tmp_path):
    """The experiment, with a decoded and scored set whose audio the test may change."""
    write_recording(tmp_path / "extra/one.wav", "ab béa")
    write_recording(tmp_path / "extra/two.wav", "é ba")
    cli("prep", "folder", tmp_path / "extra", trained, "--set", "extra")
    for stage in "decode", "align", "score":
        cli(stage, trained, "--set", "extra")
    return trained


def test_decodes_coexist_and_score_takes_the_last(cli, trained):
    best_path, beam = (cli("decode", trained, *options, "--json")["output"] for options in ([], ["--beam", "4"]))
    assert (best_path, beam) == tuple(str(trained / "decode/default/test" / run) for run in ("best-path", "beam4"))
    references = read_table(trained / "data/test/text")
    for run in "best-path", "beam4":
        directory = trained / "decode/default/test" / run
        assert read_table(directory / "text") == references
        timed = read_ctm(directory / "words.ctm")
        assert {key: " ".join(word.label for word in words) for key, words in timed.items()} == references
    ranked = [line.split(maxsplit=3) for line in (directory / "nbest").read_text("utf-8").splitlines()]
    assert {row[0]: row[3] for row in ranked if row[1] == "1"} == references
    assert cli("score", trained, "--json")["run"] == "beam4"
    assert cli("decode", trained, "--json")["skipped"]
    assert cli("score", trained, "--json")["run"] == "best-path"
    assert cli("score", trained, "--run", "beam4", "--metric", "cer", "--json")["output"] == f"{beam}/cer"
    assert "has no PER" in cli("score", trained, "--metric", "per", status=1).err


def test_alignment_finds_the_planted_times(cli, trained):
    cli("align", trained)
    directory = trained / "align/default/test"
    aligned = read_ctm(directory / "words.ctm")
    errors = []
    for key, text in read_table(trained / "data/test/text").items():
        assert [word.label for word in aligned[key]] == text.split()
        start = 1
        for word in aligned[key]:
            errors += [word.start - start * SYMBOL_SECONDS, word.end - (start + len(word.label)) * SYMBOL_SECONDS]
            start += len(word.label) + 1
        grid = textgrid.openTextgrid(str(directory / f"textgrids/{key}.TextGrid"), includeEmptyIntervals=False)
        assert "".join(entry.label for entry in grid.getTier("phones").entries) == text.replace(" ", "")
        assert grid.getTier("words").entries[-1].end == pytest.approx(aligned[key][-1].end, abs=1e-3)
    assert np.abs(errors).mean() < SYMBOL_SECONDS / 2


def test_unknown_letters_and_hostile_ids_are_aligned_inside_the_experiment(cli, trained, tmp_path):
    write_recording(tmp_path / "kaldi/a.wav", "ab béa")
    (tmp_path / "kaldi/wav.scp").write_text("../../x a.wav\n")
    (tmp_path / "kaldi/text").write_text("../../x ab bøa\n", encoding="utf-8")
    cli("prep", "kaldi", tmp_path / "kaldi", trained, "--set", "odd")
    assert "matches any sound: ø" in cli("align", trained, "--set", "odd").err
    directory = trained / "align/default/odd"
    assert [word.label for word in read_ctm(directory / "words.ctm")["../../x"]] == ["ab", "bøa"]
    assert [path.parent for path in tmp_path.rglob("*.TextGrid")] == [directory / "textgrids"]


def test_changed_text_stales_only_what_reads_it(cli, with_extra_set):
    (with_extra_set / "data/extra/text").write_text("one ab ab\ntwo é ba\n", encoding="utf-8")
    assert stale_stages(cli, with_extra_set) == {"align/default/extra", "decode/default/extra/best-path/wer"}
    assert cli("score", with_extra_set, "--set", "extra", "--json")["errors"] == 1


def test_changed_audio_of_the_same_size_is_noticed(cli, with_extra_set, tmp_path):
    soundfile.write(tmp_path / "extra/two.wav", speak("é ab"), RATE)
    assert stale_stages(cli, with_extra_set) == {
        "data/extra",
        "features/fbank40/extra",
        "decode/default/extra/best-path",
        "decode/default/extra/best-path/wer",
        "align/default/extra",
    }
    assert "run `asrkit decode` again" in cli("score", with_extra_set, "--set", "extra", status=1).err
    cli("decode", with_extra_set, "--set", "extra")
    assert cli("score", with_extra_set, "--set", "extra", "--json")["errors"] == 1


def test_unchanged_audio_is_not_read_again_and_touched_audio_is_not_stale(cli, with_extra_set, tmp_path, monkeypatch):
    read, digest = [], fingerprints._content_digest
    monkeypatch.setattr(
        fingerprints, "_content_digest", lambda path, status: read.append(Path(path).name) or digest(path, status)
    )
    (tmp_path / "extra/two.wav").touch()
    assert not stale_stages(cli, with_extra_set)
    assert [name for name in read if name.endswith(".wav")] == ["two.wav"]


def test_a_stale_model_is_not_used_in_silence(cli, trained):
    with (trained / "data/train/text").open("a") as text:
        text.write("\n")
    assert "the model default is stale" in cli("decode", trained).err
    assert stale_stages(cli, trained) == {"models/default", "decode/default/test/best-path"}
    assert "data/train/text has changed" in cli("train", trained, *TINY_MODEL, status=1).err


def test_a_moved_experiment_works_even_without_its_audio(cli, with_extra_set, tmp_path):
    moved = with_extra_set.rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "extra")
    assert not stale_stages(cli, moved)
    cli("decode", moved, "--set", "extra", "--beam", "2")
    assert cli("score", moved, "--set", "extra", "--json")["errors"] == 0


def test_a_model_directory_serves_another_experiment(cli, trained, tmp_path):
    model, other = shutil.move(trained / "models/default", tmp_path / "my model"), tmp_path / "other"
    shutil.rmtree(trained)
    write_recording(tmp_path / "new/one.wav", "béa ab")
    cli("prep", "folder", tmp_path / "new", other, "--set", "test")
    assert cli("decode", other, "--model", model, "--json")["model"].startswith("my_model-")
    assert cli("score", other, "--json")["errors"] == 0


def test_the_default_model_is_the_one_trained_last(cli, trained):
    cli("train", trained, "--name", "another", *TINY_MODEL, "training.epochs=1")
    assert cli("decode", trained, "--json")["model"] == "another"
    cli("train", trained, *TINY_MODEL)
    assert cli("decode", trained, "--json")["model"] == "default"


def test_a_failed_stage_leaves_nothing_that_passes_for_finished(cli, trained, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(decode, "write_ctm", full_disk)
    assert "No space left" in cli("decode", trained, status=1).err
    assert not [path for path in (trained / "decode").rglob("*") if path.name in ("text", "stage.json")]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("decode {exp} --set nope", 1, "its sets are train, dev, test"),
        ("decode {exp} --model nope", 1, "its models are default"),
        ("decode {exp} --device tpu", 1, "choose auto, cpu"),
        ("decode {exp} --device cuda:77", 1, "no such CUDA device"),
        ("decode {exp} --beam 0", 2, "Invalid value"),
        ("score {exp}", 1, "run `asrkit decode` first"),
        ("score", 2, "give either EXP"),
        ("score --ref {exp}/nope --hyp {exp}/nope", 1, "No such file"),
        ("status {exp}/nope", 1, "run `asrkit prep` first"),
        ("train {exp}/nope", 1, "run `asrkit prep` first"),
        ("train {exp} -c nope", 1, "the presets are"),
        ("train {exp} --name ../up", 1, "cannot name a model"),
        ("train {exp} --name p units.kind=phones", 1, "--lexicon"),
        ("prep timit {exp} {exp}/new", 1, "holds no TIMIT speakers"),
    ],
)
def test_mistakes_get_a_message_and_their_exit_status(cli, trained, arguments, status, message):
    output = cli(*(word.format(exp=trained) for word in arguments.split()), status=status)
    assert message in output.err
    assert not output.out


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_is_never_replaced_by_the_cpu(cli, trained):
    assert "no such CUDA device" in cli("train", trained, "--name", "m", "--device", "cuda", status=1).err


def test_a_later_format_is_refused(cli, trained):
    record = trained / "models/default/stage.json"
    record.write_text(record.read_text().replace('"format_version": 1', '"format_version": 99'))
    assert "upgrade asrkit" in cli("decode", trained, status=1).err


@pytest.mark.parametrize("arguments", [["--help"], ["status", "."], ["score", "."], ["compare", "."]])
def test_quick_commands_load_neither_torch_nor_numba(cli, trained, arguments):
    cli("decode", trained)
    command = [sys.executable, "-X", "importtime", "-m", "asrkit", *arguments]
    log = subprocess.run(command, cwd=trained, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "asrkit.cli.main" in imported
    assert not imported & {"torch", "numba"}
