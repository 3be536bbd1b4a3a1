"""From `decode`'s options to a beam decoder, with its weights tuned on dev."""

import re
from pathlib import Path
from typing import NamedTuple

import torch

from asrkit.console import inform, warn
from asrkit.errors import AsrkitError, name_some
from asrkit.experiment import ARPA_FILE, DEV_UTTERANCES, ModelLocation, finished
from asrkit.features.store import Matrix
from asrkit.formats.lines import read_lines
from asrkit.models.acoustic import AcousticModel
from asrkit.parallel import ordered_map
from asrkit.records import DEFAULT_BEAM, Lexicon, Metric, Summary
from asrkit.scoring.error_rate import score_transcripts
from asrkit.search.decoder import BeamDecoder
from asrkit.search.tuning import LM_WEIGHTS, WORD_BONUSES, Weights, tune
from asrkit.stage_record import read_record
from asrkit.stages.fingerprints import text_digest
from asrkit.stages.inference import ScoredSet
from asrkit.stages.workspace import Workspace
from asrkit.text.lexicon import read_lexicon

MOST_TUNING_SECONDS = 3600  # of dev, whose scores stay in memory


class SearchOptions(NamedTuple):
    beam: int | None = None
    lm: str | None = None
    lexicon: Path | None = None
    hotwords: Path | None = None
    lm_weight: float | None = None
    word_bonus: float | None = None
    hotword_bonus: float | None = None


def _find_lm(workspace: Workspace, wanted: str) -> Path:
    own = {directory.name: directory for directory in finished(workspace.root, "lm/*")}
    path = own.get(wanted, Path(wanted)).resolve()
    path = path / ARPA_FILE if path.is_dir() else path
    if not path.is_file():
        remedy = f"its own are {', '.join(own)}" if own else "`asrkit lm` makes one"
        raise AsrkitError(f"{wanted} is neither a file nor a language model of {workspace.root}; {remedy}")
    if path.parent in own.values() and (changed := workspace.digests.changed_inputs(read_record(path.parent))):
        warn(f"the language model {path.parent.name} is stale: since it was made, {name_some(changed)} changed")
    return path


class SearchSetup:
    def __init__(self, workspace: Workspace, location: ModelLocation, options: SearchOptions) -> None:
        self.workspace, self.location, self.options = workspace, location, options
        self.files = {"lm": _find_lm(workspace, options.lm)} if options.lm is not None else {}
        for name, path in ("lexicon", options.lexicon), ("hotwords", options.hotwords):
            self.files |= {name: path.resolve(strict=True)} if path else {}
        weights = {name: getattr(options, name) for name in ("lm_weight", "word_bonus", "hotword_bonus")}
        self.given: Summary = {name: workspace.digests.key(path) for name, path in self.files.items()}
        self.given |= {name: value for name, value in weights.items() if value is not None}
        self.beam = options.beam or (DEFAULT_BEAM if self.given else None)
        tunes_bonus = options.word_bonus is None and bool(options.lm or options.lexicon)
        self.tunes = tunes_bonus or (options.lm is not None and options.lm_weight is None)
        self.writes_phones = location.unit_kind == "phones" and options.lexicon is None
        is_own = location.directory in workspace.models()
        self._aside = workspace.utterances_set_aside(location.directory) if is_own else []
        self._dev_set = "dev" if "dev" in workspace.sets() else "train" if self._aside else None

    @property
    def run(self) -> str:
        """Tuned weights are no part of the name, so that several seeds share it."""
        if not self.given:
            return f"beam{self.beam}" if self.beam else "best-path"
        parts = [name for name in self.files if name != "lm"]
        if lm := self.files.get("lm"):
            name = lm.parent.name if lm.name == ARPA_FILE else lm.name.partition(".")[0]
            parts.insert(0, re.sub(r"\W", "_", name)[:40])
        return "-".join([f"beam{self.beam}", *parts, text_digest(map(ascii, self.given.items()))[:6]])

    def inputs(self) -> list[Path]:
        paths = list(self.files.values())
        if self.tunes and self._dev_set:
            paths += self.workspace.audio_files(self._dev_set)
            paths += self.workspace.transcript_files(self._dev_set, self.writes_phones)
            paths += [self.workspace.phone_map_file] * self.writes_phones
            paths += [self.location.directory / DEV_UTTERANCES] * (self._dev_set == "train")
        return paths

    def _in_corpus_case(self, model: AcousticModel, words: list[str]) -> list[str]:
        """CMUdict's capitals would all be errors beside transcripts in lower case."""
        example = model.units.alphabet.letters
        if model.units.kind == "phones":
            transcripts = self.workspace.transcripts(self.workspace.sets()[0], as_phones=False)[0]
            example = "".join(word for words in transcripts.values() for word in words)
        recase = str.lower if example.islower() else str.upper if example.isupper() else str
        return [recase(word) for word in words]

    def decoder(self, model: AcousticModel) -> tuple[BeamDecoder | None, Summary]:
        """None stands for the best path. Also returns the weights, and how they were chosen."""
        if self.beam is None:
            return None, {}
        decoder = self._untuned(model, self.beam)
        decoder, tuning = self._tuned(decoder, model) if self.tunes else (decoder, {})
        weights = {"lm_weight": decoder.lm_weight if decoder.lm else 0.0, "word_bonus": decoder.word_bonus}
        return decoder, {"weights": weights, **tuning} if any(weights.values()) or tuning else {}

    def _untuned(self, model: AcousticModel, beam: int) -> BeamDecoder:
        lexicon: Lexicon | None = None
        hotwords = [line for _, line in read_lines(self.files["hotwords"])] if "hotwords" in self.files else []
        if "lexicon" in self.files:
            lexicon, listed = {}, read_lexicon(self.files["lexicon"], bare_words=True)
            for word, pronunciations in zip(self._in_corpus_case(model, list(listed)), listed.values(), strict=True):
                lexicon.setdefault(word, []).extend(pronunciations)
            hotwords = self._in_corpus_case(model, hotwords)
        return BeamDecoder(
            model.units.alphabet,
            lm=self.files.get("lm"),
            lexicon=lexicon,
            hotwords=hotwords,
            beam=beam,
            topology=model.topology,
            **{name: value for name, value in self.given.items() if name not in self.files},
        )

    def _tuned(self, decoder: BeamDecoder, model: AcousticModel) -> tuple[BeamDecoder, Summary]:
        """The network runs once, and the search once for each pair of weights."""
        as_phones = self.writes_phones
        references = self.workspace.transcripts(self._dev_set, as_phones)[0] if self._dev_set else {}
        if self._dev_set == "train":
            references = {key: references[key] for key in self._aside if key in references}
        if not (self._dev_set and any(references.values())):
            warn("there is no dev set to tune on, so the weights are the defaults")
            return decoder, {}
        scored = ScoredSet(self.workspace, model, self._dev_set)
        keys = sorted(references)[:: 1 + int(sum(map(scored.seconds, references)) / MOST_TUNING_SECONDS)]
        scores: dict[str, Matrix] = dict(scored.map("Tuning on", lambda key, log_probs: log_probs.copy(), keys))
        references = {key: references[key] for key in keys}
        metric: Metric = "per" if as_phones else "wer"
        threads, phone_map = torch.get_num_threads(), self.workspace.phone_map if as_phones else {}

        def error_rate(weights: Weights) -> float:
            trial = decoder.with_weights(*weights)

            def transcribe(first: int) -> dict[str, list[str]]:
                found = {key: trial.decode(scores[key]) for key in keys[first::threads]}
                return {key: ranked[0].text.split() for key, ranked in found.items() if ranked}

            parts = ordered_map(transcribe, range(threads), threads)
            hypotheses = {key: words for part in parts for key, words in part.items()}
            return score_transcripts(references, hypotheses, metric, phone_map).counts.error_rate or 0.0

        start = Weights(decoder.lm_weight, decoder.word_bonus)
        lm_weights = LM_WEIGHTS if decoder.lm and self.options.lm_weight is None else [start.lm_weight]
        tried = tune(error_rate, start, lm_weights, WORD_BONUSES if self.options.word_bonus is None else start[1:])
        best = next(iter(tried))
        where = "dev" if self._dev_set == "dev" else "the training utterances that the model set aside"
        inform(f"Tuned on {where}: {metric.upper()} {tried[best]:.2f}%, from {tried[start]:.2f}%.")
        rows = [{**weights._asdict(), "error_rate": rate} for weights, rate in tried.items()]
        tuning = {"set": self._dev_set, "utterances": len(keys), "metric": metric, "tried": rows}
        return decoder.with_weights(*best), {"tuning": tuning}
