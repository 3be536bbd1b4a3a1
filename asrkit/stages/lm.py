"""`lm`: estimate an n-gram model, from an experiment's training transcripts or from text files."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from asrkit.console import inform
from asrkit.errors import AsrkitError
from asrkit.experiment import ARPA_FILE
from asrkit.formats.arpa import write_arpa
from asrkit.formats.lines import read_text, split_words, text_encoding
from asrkit.records import SPACE, LmUnits, Summary, Transcripts
from asrkit.search.kneser_ney import estimate
from asrkit.search.language_model import END, START, UNKNOWN, LanguageModel
from asrkit.stages.fingerprints import text_digest
from asrkit.stages.workspace import StageResult, Workspace, produce, warn_left_out
from asrkit.text.inventory import NO_INVENTORY, NO_NOISE, Inventory, NoiseMarkers
lazy from asrkit.config import TrainingConfig
lazy from asrkit.corpora.splits import split

Sentences = Iterable[Sequence[str]]
_LINES_CHECKED = 200


def _without_marks(words: Sequence[str]) -> list[str]:
    """Other tools want <s> and </s> in the text. Here every line gets them."""
    return [UNKNOWN if word.lower() == UNKNOWN else word for word in words if word.lower() not in (START, END)]


def _refuse_ids(path: Path, lines: Sequence[str]) -> None:
    """Kaldi's `text` looks like sentences, but its ids would pass for words and stand between <s> and each line."""
    firsts = [fields[0] for line in lines if len(fields := line.split()) > 1]
    if len(set(firsts)) == len(firsts) >= 10 and all(re.search(r"\d\D|\D\d", first) for first in firsts):
        raise AsrkitError(f"each line of {path} starts with an id, such as {firsts[0]}; `cut -d' ' -f2-` removes them")


def _read_texts(paths: Sequence[Path]) -> list[str]:
    texts = {path: read_text(path) for path in paths}
    for path, text in texts.items():
        _refuse_ids(path, text.split("\n", _LINES_CHECKED)[:_LINES_CHECKED])
    return [texts[path] for path in paths]


def _sentences(texts: Iterable[str], noise: NoiseMarkers, uniform: Callable[[str], str]) -> Iterator[list[str]]:
    for text in texts:
        for line in uniform(text).split("\n"):
            words = noise.removed_from(split_words(line))
            if words := _without_marks(words) if "<" in line else words:
                yield words


def _write_model(
    path: Path, sentences: Sentences, order: int, held_out: Sentences, inventory: Sequence[str] = ()
) -> Summary:
    found = estimate(sentences, order, inventory)
    if len(found.arpa.orders) < order:
        inform(f"No sentence is long enough for {order}-grams, so the order is {len(found.arpa.orders)}.")
    summary = {
        "order": len(found.arpa.orders),
        "ngrams": [len(ngrams.words) for ngrams in found.arpa.orders],
        "discounts": found.discounts,
        "training_perplexity": found.perplexity,
    }
    if unseen := [words for words in held_out if words]:
        measured = LanguageModel.of(found.arpa).perplexity(unseen)
        summary |= {"perplexity": measured.perplexity, "unknown_share": measured.unknown_words / measured.words}
    write_arpa(path, found.arpa)
    return summary


def lm_from_text(
    texts: Sequence[Path],
    output: Path,
    order: int,
    held_out: Path | None,
    inventory: Inventory = NO_INVENTORY,
    noise: NoiseMarkers = NO_NOISE,
) -> StageResult:
    """Over the inventory's units if it has any, and otherwise over words."""
    if output.exists() and any(output.samefile(path) for path in [*texts, *filter(None, [held_out])]):
        raise AsrkitError(f"{output} is one of the texts, which the model would overwrite; give -o another file")
    output.parent.mkdir(parents=True, exist_ok=True)
    read = _read_texts(texts), _read_texts([held_out] if held_out else [])
    uniform = inventory.uniform_apostrophes(read[0])
    train, dev = (_sentences(part, noise, uniform) for part in read)
    if inventory.units:
        train, dev = map(inventory.spell, train), map(inventory.spell, dev)
    summary = _write_model(output, train, order, dev, [SPACE, *inventory.units] if inventory.units else [])
    return StageResult(output, summary, skipped=False)


def _set_aside(workspace: Workspace) -> list[str]:
    """Without a dev set, what `train` sets aside. `decode` tunes on it, so the LM must not have seen it."""
    if "dev" in workspace.sets():
        return []
    if aside := {key for model in workspace.models() for key in workspace.utterances_set_aside(model)}:
        return sorted(aside)
    sets, _ = split(workspace.utterances("train"), {"dev": TrainingConfig().dev_share})
    return sorted(utterance.id for utterance in sets["dev"])


def _train_and_dev(workspace: Workspace, as_phones: bool, aside: Sequence[str]) -> tuple[Transcripts, Transcripts]:
    train, left_out = workspace.transcripts("train", as_phones)
    warn_left_out(left_out, "the language model")
    if aside:
        dev = {key: train.pop(key) for key in aside if key in train}
        inform(f"There is no dev set, so {len(dev)} training utterances are set aside.")
    else:
        dev = workspace.transcripts("dev", as_phones)[0]
    return train, dev


def lm_in_experiment(
    root: Path,
    order: int,
    units: LmUnits | None = None,
    name: str | None = None,
    texts: Sequence[Path] = (),
    held_out: Path | None = None,
    wanted_model: str | None = None,
    encoding: str | None = None,
) -> StageResult:
    """`texts` take the place of the training transcripts, and `held_out` of dev's."""
    workspace = Workspace(root)
    workspace.prepared("train")
    needs_model = units == "tokens" or wanted_model or (units is None and workspace.models())
    model = workspace.find_model(wanted_model) if needs_model else None
    is_scored_on_phones = workspace.has_phones("train") and (model is None or model.units.kind == "phones")
    units = units or ("phones" if is_scored_on_phones and not texts else "words")
    speller = model.units if model and units == "tokens" else None
    as_phones = units == "phones" or (speller is not None and speller.kind == "phones")
    directory, aside = workspace.language_model(name or f"{units}{order}"), _set_aside(workspace)

    def fill(partial: Path) -> Summary:
        own_train, own_dev = _train_and_dev(workspace, as_phones, aside)
        with text_encoding(encoding):
            given_train, given_dev = _read_texts(texts), _read_texts([held_out] if held_out else [])
        written = given_train or chain.from_iterable(own_train.values())
        uniform = str if as_phones else workspace.inventory.uniform_apostrophes(written)
        noise = workspace.scored_noise("train", as_phones)

        def sentences(given: list[str], own: Transcripts) -> Sentences:
            return (
                _sentences(given, noise, uniform)
                if given
                else (_without_marks(list(map(uniform, words))) for words in own.values())
            )

        train, dev = sentences(given_train, own_train), sentences(given_dev, own_dev)
        inventory = workspace.phone_inventory if as_phones else []
        if speller:
            train, dev, inventory = map(speller.spell, train), map(speller.spell, dev), list(speller.ids)
        summary = _write_model(partial / ARPA_FILE, train, order, dev, inventory)
        return {"name": directory.name, "units": units, **summary}

    sets = ["train"] if aside else ["train", "dev"]
    inputs = [path for set_name in sets for path in workspace.transcript_files(set_name, as_phones)]
    inputs += [path.resolve(strict=True) for path in [*texts, *filter(None, [held_out])]]
    vocabulary = [] if model is None else model.files if model.published else [model.directory / "tokens.txt"]
    inputs += [workspace.phones_file] * as_phones + (vocabulary if speller else [])
    settings = {"order": order, "units": units, "texts": len(texts), "set_aside": text_digest(aside)}
    settings |= {"encoding": encoding} if encoding else {}
    inputs += [workspace.units_file] * (not as_phones and workspace.inventory.tells_apostrophes_apart)
    return produce(directory, workspace.record("lm", settings, inputs), fill)
