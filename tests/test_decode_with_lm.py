"""`lm` and `decode` in an experiment."""

import shutil

import jiwer
import pytest
from backoff import read_model, sentence_score, write_model
from tones import LEXICON, TINY_MODEL, WORDS, write_tone_corpus

from asrkit.formats.ctm import read_ctm
from asrkit.formats.tables import read_table
from asrkit.search.tuning import LM_WEIGHTS, WORD_BONUSES, Weights, tune
from asrkit.stages import inference


def rows(path, fields=-1):
    return [line.split(" ", fields) for line in path.read_text("utf-8").splitlines()]


def test_lists_hold_acoustic_and_lm_scores_apart(cli, trained):
    assert cli("lm", trained, "--json")["output"] == str(trained / "lm/words3")
    result = cli("decode", trained, "--lm", "words3", "--lm-weight", 0.8, "--word-bonus", 0.3, "--json")
    assert "tuning" not in result
    directory, model = trained / result["output"], read_model(trained / "lm/words3/lm.arpa")
    assert read_table(directory / "text") == read_table(trained / "data/test/text")
    lists = zip(rows(directory / "nbest"), rows(directory / "nbest_scores"), strict=True)
    for (key, rank, score, *words), (*name, acoustic, lm) in lists:
        assert [key, rank] == name
        assert float(lm) == pytest.approx(sentence_score(model, words), abs=1e-3)
        if all((word,) in model for word in words):
            assert float(score) == pytest.approx(float(acoustic) + 0.8 * float(lm) + 0.3 * len(words), abs=3e-3)
    best_path = read_ctm(trained / cli("decode", trained, "--json")["output"] / "words.ctm")
    for key, words in read_ctm(directory / "words.ctm").items():
        assert [word.start for word in words] == pytest.approx([word.start for word in best_path[key]], abs=0.04)


def test_tuning_sees_dev_once_and_never_the_test_text(cli, trained, tmp_path, monkeypatch):
    """This LM is so wrong that the default weight makes errors."""
    model = {(word,): (-30, 0) for word in ["ab", "béa", "ba"]} | {("é",): (-0.1, 0), ("</s>",): (-0.1, 0)}
    lm, scored, original = write_model(tmp_path / "wrong.arpa", model), [], inference.batch_scores
    monkeypatch.setattr(inference, "batch_scores", lambda *given: scored.extend(given[2]) or original(*given))
    test_text = trained / "data/test/text"
    references = read_table(test_text)
    test_text.write_text("".join(f"{key} é é\n" for key in references), encoding="utf-8")
    result = cli("decode", trained, "--lm", lm, "--json")
    assert sorted(scored) == sorted([*references, *read_table(trained / "data/dev/text")])
    tried = {(row["lm_weight"], row["word_bonus"]): row["error_rate"] for row in result["tuning"]["tried"]}
    assert tried[tuple(result["weights"].values())] == min(tried.values()) < tried[0.3, 0.0]
    assert result["tuning"]["metric"] == "wer"
    assert read_table(trained / result["output"] / "text") == references

    assert cli("decode", trained, "--lm", lm, "--json")["weights"] == result["weights"]
    assert cli("decode", trained, "--lm", lm, "--word-bonus", 0.25, "--json")["weights"]["word_bonus"] == 0.25
    assert "flatters" in cli("decode", trained, "--lm", lm, "--set", "dev").out
    assert "flatters" in cli("score", trained, "--set", "dev").out


def test_tuning_walks_to_a_distant_minimum_and_stays_put_on_a_plain():
    start = Weights(0.3, 0.0)
    tried = tune(lambda at: abs(at.lm_weight - 3) + abs(at.word_bonus + 4), start, LM_WEIGHTS, WORD_BONUSES)
    assert next(iter(tried)) == (3, -4)
    assert next(iter(tune(lambda at: 7, start, LM_WEIGHTS, WORD_BONUSES))) == start


def test_a_phone_model_writes_words_through_a_lexicon(cli, tmp_path):
    """With no dev set, the LM leaves out the utterances that are tuned on."""
    exp, tones = tmp_path / "exp", write_tone_corpus(tmp_path / "tones")
    (tmp_path / "lexicon").write_text(LEXICON, encoding="utf-8")
    (tmp_path / "capitals").write_text(LEXICON.upper(), encoding="utf-8")
    shutil.move(tones / "s7", tmp_path / "held out")
    cli("prep", "folder", tones, exp, "--set", "train", "--lexicon", tmp_path / "lexicon")
    cli("prep", "folder", tmp_path / "held out", exp, "--set", "test")
    cli("train", exp, "units.kind=phones", *TINY_MODEL)
    aside, text = (exp / "models/default/dev_utterances").read_text().split(), read_table(exp / "data/train/text")
    (exp / "data/train/text").write_text("".join(f"{k} {v}{' secret' * (k == aside[0])}\n" for k, v in text.items()))
    assert cli("lm", exp, "--order", 2, "--json")["unknown_share"] > 0
    assert "secret" not in (exp / "lm/words2/lm.arpa").read_text("utf-8")

    assert "needs a lexicon" in cli("decode", exp, "--lm", "words2", status=1).err
    result = cli("decode", exp, "--lm", "words2", "--lexicon", tmp_path / "capitals", "--json")
    assert (result["tuning"]["set"], result["tuning"]["utterances"]) == ("train", len(aside))
    score = cli("score", exp, "--json")
    assert score["metric"] == "wer"
    assert score["error_rate"] < 25

    cli("lm", exp, "--units", "phones")
    assert cli("decode", exp, "--lm", exp / "lm/phones3", "--json")["tuning"]["metric"] == "per"
    assert {system["metric"] for system in cli("compare", exp, "--json")["systems"]} == {"wer", "per"}


def test_a_model_over_the_models_own_tokens(cli, trained):
    cli("lm", trained, "--units", "tokens", "--order", 5)
    assert ("b", "é", "a", "<space>") in read_model(trained / "lm/tokens5/lm.arpa")
    cli("decode", trained, "--lm", "tokens5")
    assert cli("score", trained, "--json")["errors"] == 0


def test_hotwords_change_the_text_and_a_changed_list_is_noticed(cli, trained, tmp_path):
    hotwords = tmp_path / "hotwords.txt"
    hotwords.write_text("BÉ\n", encoding="utf-8")
    options = ["--hotwords", hotwords, "--hotword-bonus", 20, "--beam", 2000]
    directory = trained / cli("decode", trained, *options, "--json")["output"]
    assert "bé" in (directory / "text").read_text("utf-8").split()
    hotwords.write_text("\n")
    assert "is stale" in cli("score", trained, status=1).err
    cli("decode", trained, *options)
    assert cli("score", trained, "--json")["errors"] == 0


def test_a_stale_language_model_is_noticed(cli, trained):
    cli("lm", trained)
    assert cli("lm", trained, "--json")["skipped"]
    with (trained / "data/dev/text").open("a") as text:
        text.write("\n")
    assert "language model words3 is stale" in cli("decode", trained, "--lm", "words3").err
    states = {row["path"]: row["state"] for row in cli("status", trained, "--json")["stages"]}
    assert states["lm/words3"] == "stale"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--lm nothing", 1, "`asrkit lm` makes one"),
        ("--lexicon nothing", 1, "No such file"),
        ("--lm-weight 1", 2, "goes with --lm"),
        ("--word-bonus nan", 2, "finite"),
    ],
)
def test_bad_options(cli, trained, options, status, message):
    assert message in cli("decode", trained, *options.split(), status=status).err


def test_a_model_that_misspells_every_word_is_not_tuned_into_silence(cli, trained):
    """No word that it writes is in these transcripts, so by WER the fewer it writes the better."""
    path = trained / "data/dev/text"
    spoken = read_table(path)
    path.write_text("".join(f"{key} {text.replace(' ', '')}z\n" for key, text in spoken.items()), encoding="utf-8")
    model = {(word,): (-8, 0) for word in WORDS} | {("</s>",): (-0.1, 0), ("<unk>",): (-30, 0)}
    result = cli("decode", trained, "--lm", write_model(trained / "lm.arpa", model), "--json")
    heard, said = (read_table(trained / folder / "text").values() for folder in (result["output"], "data/test"))
    assert jiwer.cer("".join(said).replace(" ", ""), "".join(heard).replace(" ", "")) < 0.15
    assert result["tuning"]["metric"] == "cer"
