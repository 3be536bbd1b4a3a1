"""The report, mostly as headless Chromium shows it."""

import base64
import io
import os
import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import sync_playwright
from tones import SYMBOL_SECONDS, TINY_MODEL, speak, write_recording

from asrkit.formats.tables import read_table
from asrkit.report import page as page_module
from asrkit.training import loop

MARKUP = "<script>document.title='ran'</script><img/src=x/onerror=alert(1)>&amp;"
ODD_WORD = r"$\frac{$</text>漢"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("ASRKIT_REQUIRE_BROWSER") else pytest.skip)("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def view(browser, tmp_path):
    """Opens a lone copy of an experiment's page, offline. Nothing may be fetched or go wrong."""
    page, troubles = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url.startswith("data:") or troubles.append(request.url))

    def open_page(exp):
        address = shutil.copy(exp / "report.html", tmp_path / "alone.html").as_uri()
        page.goto(address)
        assert troubles == [address]
        troubles.clear()
        assert all(page.evaluate("[...document.images].map(image => image.naturalWidth > 0)"))
        return page

    return open_page


def prepare_odd_set(cli, exp, directory, transcripts):
    """`transcripts` maps ids to what is said and what the reference claims."""
    for number, (said, _) in enumerate(transcripts.values()):
        write_recording(directory / f"{number}.wav", said)
    (directory / "wav.scp").write_text("".join(f"{key} {n}.wav\n" for n, key in enumerate(transcripts)), "utf-8")
    (directory / "text").write_text("".join(f"{key} {text}\n" for key, (_, text) in transcripts.items()), "utf-8")
    cli("prep", "kaldi", directory, exp, "--set", "odd")


def test_the_page_shows_the_score_and_plays_the_chosen_utterance(cli, trained, view):
    key, text = next(iter(read_table(trained / "data/test/text").items()))
    result = cli("report", trained, "--utterance", key, "--audio", "--json")
    page = view(trained)
    assert f"{cli('score', trained, '--json')['error_rate']:.2f}% WER on test" in page.inner_text("#headline")
    assert page.locator("img").count() == 5
    assert sorted(path.name for path in (trained / "report").glob("*.svg")) == [
        "learning-curves.svg",
        "scores.svg",
        *(f"utterance1-{name}.svg" for name in ("error-signal", "outputs", "trellis")),
    ]
    assert (result["page"], result["drawn"]) == (str(trained / "report.html"), [key])
    assert all(
        f">epoch {epoch}<" in (trained / "report/utterance1-error-signal.svg").read_text() for epoch in (0, 2, 5)
    )

    page.locator("audio").click(position={"x": 20, "y": 25})
    page.wait_for_function("() => document.querySelector('audio').currentTime > 0")
    samples, _ = soundfile.read(io.BytesIO(base64.b64decode(page.get_attribute("audio", "src").split(",")[1])))
    np.testing.assert_allclose(samples, speak(text), atol=1e-4)


def test_errors_are_marked_markup_stays_text_and_audio_stays_out(cli, trained, view, tmp_path):
    transcripts = {MARKUP: ("ab ba", f"ab {MARKUP}"), "more": ("ab béa é", "ab é"), "less": ("ba", f"ba {ODD_WORD}")}
    prepare_odd_set(cli, trained, tmp_path / "odd", transcripts)
    cli("report", trained, "--set", "odd")
    page = view(trained)
    assert page.title() == "exp: asrkit report"
    assert page.locator("script, audio, img:not([src^='data:'])").count() == 0
    assert "data:audio" not in page.content()

    def marked(kind):
        return page.locator(f".worst .{kind} bdi").all_inner_texts()

    assert (marked("substituted"), marked("inserted"), marked("deleted")) == (
        [MARKUP, "ba"],
        ["∅", "béa"],
        [ODD_WORD, "∅"],
    )
    assert MARKUP in page.locator(".worst h3 bdi").all_inner_texts()
    assert MARKUP in page.inner_text("#by-speaker")
    assert "is not one of the model's units" in page.locator(".utterance", has_text="less").text_content()


def test_what_is_drawn_lies_at_the_planted_times_beside_a_framewise_model(cli, trained, tmp_path, monkeypatch):
    cli("align", trained, "--set", "train")
    given = ["criterion.kind=framewise", "criterion.alignment=align/default/train/phones.ctm"]
    cli("train", trained, "--name", "frames", *TINY_MODEL, *given)
    prepare_odd_set(cli, trained, tmp_path / "odd", {"u": ("béa", "béa")})
    (trained / "data/odd/words.ctm").write_text("u 1 0.15 0.45 béa\n", encoding="utf-8")
    drawn, plot = [], page_module.outputs_plot
    monkeypatch.setattr(page_module, "outputs_plot", lambda utterance: drawn.append(utterance) or plot(utterance))
    cli("report", trained, "--set", "odd", "--model", "default", "--plots", "png")

    (utterance,) = drawn
    assert [curves.title.split()[2] for curves in utterance.outputs] == ["default", "frames"]
    assert [word.label for word in utterance.references["words"]] == ["béa"]
    for curves in utterance.outputs:
        peaks = [curves.centres[curves.values[:, curves.tokens.index(letter)].argmax()] for letter in "béa"]
        assert np.array(peaks) / SYMBOL_SECONDS == pytest.approx([1.5, 2.5, 3.5], abs=0.75)
    assert utterance.trellis.names == {1: "b", 3: "é", 5: "a"}
    np.testing.assert_allclose(utterance.trellis.occupancy.sum(axis=1), 1)
    first, *_, last = (np.abs(step.error_signal.values).sum() for step in utterance.steps)
    assert last < first / 5
    assert (trained / "report/utterance1-outputs.png").read_bytes().startswith(b"\x89PNG")


def test_it_needs_neither_the_audio_nor_the_snapshots(cli, trained, view, tmp_path):
    prepare_odd_set(cli, trained, tmp_path / "odd", {"u": ("ab", "ab")})
    cli("features", trained)
    shutil.rmtree(tmp_path / "odd")
    shutil.rmtree(trained / "models/default/snapshots")
    assert "u is drawn without its audio" in cli("report", trained, "--set", "odd", "--audio").err
    assert "kept no snapshots" in view(trained).inner_text(".utterance")


def test_a_model_still_in_training_shows_its_curves(cli, trained, view, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(loop.Trainer, "_save", stop)
    cli("train", trained, *TINY_MODEL, "--overwrite", status=130)
    cli("report", trained)
    page = view(trained)
    assert "unfinished" in page.inner_text("#training")
    assert page.locator("img").count() == 1


def test_mistakes_leave_the_earlier_report_and_the_users_files(cli, trained, monkeypatch):
    (trained / "report").mkdir()
    (trained / "report/mine.txt").write_text("notes")
    (trained / "report.html").write_text("earlier")
    key = next(iter(read_table(trained / "data/test/text")))
    assert "move or delete it" in cli("report", trained, "--utterance", key, status=1).err
    assert "no utterance 'nope'" in cli("report", trained, "--utterance", "nope", status=1).err
    monkeypatch.setattr("asrkit.stages.inspect_utterances.LONGEST_SECONDS", 0.1)
    assert "can be drawn from one frame to 0.1 s" in cli("report", trained, "--utterance", key, status=1).err
    assert [(trained / name).read_text() for name in ("report/mine.txt", "report.html")] == ["notes", "earlier"]
    for line in '{"epoch": 1', '{"epoch": 1}', "7":
        (trained / "models/default/metrics.jsonl").write_text(f"{line}\n")
        assert "metrics.jsonl is damaged" in cli("report", trained, status=1).err
    shutil.rmtree(trained / "models")
    shutil.rmtree(trained / "decode")
    assert "run `asrkit train` first" in cli("report", trained, status=1).err
