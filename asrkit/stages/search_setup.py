"""From `decode`'s options to a beam decoder, with its weights tuned on dev."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

from asrkit.config import stored_config
from asrkit.console import inform, warn
from asrkit.errors import name_some
from asrkit.experiment import ARPA_FILE, DEV_UTTERANCES, ModelLocation, find_lm, finished
from asrkit.features.store import Matrix
from asrkit.models.interface import SpeechModel
from asrkit.parallel import ordered_map
from asrkit.recognition.search_options import SearchOptions, new_decoder
from asrkit.records import DEFAULT_BEAM, Metric, Summary, Transcripts
from asrkit.scoring.error_rate import Conventions, score_transcripts
from asrkit.scoring.spacing import usual_metric
from asrkit.search.tuning import LM_WEIGHTS, WORD_BONUSES, Weights, tune
from asrkit.stage_record import read_record
from asrkit.stages.fingerprints import text_digest
from asrkit.stages.inference import scored_set
from asrkit.stages.train_settings import holds_dev_out
from asrkit.stages.workspace import Workspace
from asrkit.text.alphabet import case_of
lazy from asrkit.search.decoder import BeamDecoder

MOST_TUNING_SECONDS = 3600  # of dev, whose scores stay in memory
# Percent. Where most words are wrong, a deleted one costs no more than a misspelt one, so WER favours writing little.
_MOST_TELLING_WER = 75


def _find_lm(workspace: Workspace, wanted: str) -> Path:
    path = find_lm(wanted, workspace)
    is_own = path.parent in finished(workspace.root, "lm/*")
    if is_own and (changed := workspace.digests.changed_inputs(read_record(path.parent))):
        warn(f"the language model {path.parent.name} is stale: since it was made, {name_some(changed)} changed")
    return path


class SearchSetup:
    def __init__(self, workspace: Workspace, location: ModelLocation, options: SearchOptions) -> None:
        self.workspace, self.location, self.options = workspace, location, options
        self.files = {"lm": _find_lm(workspace, options.lm)} if options.lm is not None else {}
        for name, path in ("lexicon", options.lexicon), ("hotwords", options.hotwords):
            self.files |= {name: path.resolve(strict=True)} if path else {}
        self.given: Summary = {name: workspace.digests.key(path) for name, path in self.files.items()}
        self.given |= options.weights
        self.beam = options.beam or (DEFAULT_BEAM if self.given else None)
        tunes_bonus = options.word_bonus is None and bool(options.lm or options.lexicon)
        self.tunes = tunes_bonus or (options.lm is not None and options.lm_weight is None)
        self.writes_phones = location.units.kind == "phones" and options.lexicon is None
        is_own = location.directory in workspace.models()
        trained_on = stored_config(location.directory).training.sets if is_own else ()
        has_dev = holds_dev_out(workspace, trained_on)
        self._aside = workspace.utterances_set_aside(location.directory) if is_own and not has_dev else []
        self._dev_set = "dev" if has_dev else trained_on[0] if self._aside else None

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
            paths += [self.location.directory / DEV_UTTERANCES] * bool(self._aside)
        return paths

    def recase(self, model: SpeechModel) -> Callable[[str], str]:
        """For what it writes. A published model's capitals would all be errors beside transcripts in lower case."""
        return self.workspace.corpus_case() if self.location.published and model.units.kind != "phones" else str

    def decoder(self, model: SpeechModel) -> tuple[BeamDecoder | None, Summary]:
        """None stands for the best path. Also returns the weights, and how they were chosen."""
        options = self.options._replace(lm=str(self.files["lm"]) if "lm" in self.files else None)
        by_sound = model.units.kind == "phones" and options.lexicon
        in_case = self.workspace.corpus_case() if by_sound else case_of(model.units.alphabet.letters)
        if not (decoder := new_decoder(model, options, in_case)):
            return None, {}
        decoder, tuning = self._tuned(decoder, model) if self.tunes else (decoder, {})
        weights = {"lm_weight": decoder.lm_weight if decoder.lm else 0.0, "word_bonus": decoder.word_bonus}
        return decoder, {"weights": weights, **tuning} if any(weights.values()) or tuning else {}

    def _tuned(self, decoder: BeamDecoder, model: SpeechModel) -> tuple[BeamDecoder, Summary]:
        """The network runs once, and the search once for each pair of weights."""
        as_phones = self.writes_phones
        references = self.workspace.transcripts(self._dev_set, as_phones)[0] if self._dev_set else {}
        if self._aside:
            references = {key: references[key] for key in self._aside if key in references}
        if not (self._dev_set and any(references.values())):
            warn("there is no dev set to tune on, so the weights are the defaults")
            return decoder, {}
        scored = scored_set(self.workspace, model, self._dev_set)
        keys = sorted(references)[:: 1 + int(sum(map(scored.seconds, references)) / MOST_TUNING_SECONDS)]
        scores: dict[str, Matrix] = dict(scored.map("Tuning on", lambda key, log_probs: log_probs.copy(), [keys]))
        references = {key: references[key] for key in keys}
        metric: Metric = "per" if as_phones else usual_metric(references.values())
        threads, phone_map = torch.get_num_threads(), self.workspace.phone_map if as_phones else {}
        recase = self.recase(model)
        conventions = Conventions(model.units.inventory, self.workspace.scored_noise(self._dev_set, as_phones))

        @cache
        def hypotheses(weights: Weights) -> Transcripts:
            trial = decoder.with_weights(*weights)

            def transcribe(first: int) -> Transcripts:
                found = {key: trial.decode(scores[key]) for key in keys[first::threads]}
                return {key: recase(ranked[0].text).split() for key, ranked in found.items() if ranked}

            parts = ordered_map(transcribe, range(threads), threads)
            return {key: words for part in parts for key, words in part.items()}

        def error_rate(weights: Weights) -> float:
            score = score_transcripts(references, hypotheses(weights), metric, phone_map, conventions)
            return score.counts.error_rate or 0.0

        start = Weights(decoder.lm_weight, decoder.word_bonus)
        lm_weights = LM_WEIGHTS if decoder.lm and self.options.lm_weight is None else [start.lm_weight]
        word_bonuses = WORD_BONUSES if self.options.word_bonus is None else [start.word_bonus]
        tried = tune(error_rate, start, lm_weights, word_bonuses)
        if metric == "wer" and (lowest := min(tried.values())) > _MOST_TELLING_WER:
            inform(f"Most words are wrong at any weights (WER {lowest:.2f}% at best), so characters decide.")
            metric = "cer"
            tried = tune(error_rate, start, lm_weights, word_bonuses)
        best = next(iter(tried))
        where = "the training utterances that the model set aside" if self._aside else "dev"
        inform(f"Tuned on {where}: {metric.upper()} {tried[best]:.2f}%, from {tried[start]:.2f}%.")
        rows = [{**weights._asdict(), "error_rate": rate} for weights, rate in tried.items()]
        tuning = {"set": self._dev_set, "utterances": len(keys), "metric": metric, "tried": rows}
        return decoder.with_weights(*best), {"tuning": tuning}
