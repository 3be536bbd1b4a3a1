"""From an experiment's sets to a new model, the examples that it trains on, and those that it is judged on."""

from collections.abc import Callable, Mapping, Sized
from pathlib import Path
from typing import NamedTuple

import torch

from asrkit.config import Config
from asrkit.console import inform, warn
from asrkit.corpora.splits import split
from asrkit.errors import AsrkitError, name_with_reasons
from asrkit.formats.ctm import read_ctm
from asrkit.models.acoustic import AcousticModel
from asrkit.records import Transcripts
from asrkit.stages.features import open_features
from asrkit.stages.new_model import new_model
from asrkit.stages.train_settings import holds_dev_out
from asrkit.stages.workspace import Workspace, warn_left_out
from asrkit.training.examples import DevSet, TrainingSet, make_examples, with_phones
from asrkit.training.given_times import with_given_times, with_given_variants


class Prepared(NamedTuple):
    model: AcousticModel
    training: TrainingSet
    dev: DevSet
    left_out: dict[str, str]  # why, for each such training utterance


def _require_some(usable: Sized, left_out: dict[str, str]) -> None:
    if not len(usable):
        raise AsrkitError(f"no training utterance can be used: {name_with_reasons(left_out)}")


class TrainingData:
    def __init__(self, workspace: Workspace, config: Config) -> None:
        self.workspace, self.config, self.sets = workspace, config, config.training.sets
        self.as_phones = config.units.kind == "phones"
        self.has_dev = holds_dev_out(workspace, self.sets)
        self.dev_source = "dev" if self.has_dev else self.sets[0]
        # Two sets may use the same ids.
        self._prefixes = {name: f"{name}/" * (name != self.sets[0]) for name in self.sets}
        wants_phones = config.criterion.phone_weight and not self.as_phones
        has_lexicon = wants_phones and workspace.lexicon
        self._with_phones = [name for name in self.sets if wants_phones and (has_lexicon or workspace.has_phones(name))]

    def _joined[Value](self, read: Callable[[str], Mapping[str, Value]]) -> dict[str, Value]:
        return {prefix + key: value for name, prefix in self._prefixes.items() for key, value in read(name).items()}

    def _given_alignment(self, set_name: str) -> Path | None:
        start, workspace = self.config.criterion.start, self.workspace
        if start == "uniform":
            return None
        if start == "reference":
            path = workspace.reference_times(set_name, of_phones=self.as_phones)
            missing = f"{set_name} has no reference times"
        else:
            path = (workspace.root / start if (workspace.root / start).exists() else Path(start).expanduser()).resolve()
            missing = f"there is no file {start}"
        if not path.is_file():
            raise AsrkitError(
                f"{missing}; set criterion.alignment to a CTM file, such as the align/MODEL/train/phones.ctm "
                "that `asrkit align --set train --plain` writes"
            )
        return path

    def files(self) -> list[Path]:
        """Those that the examples follow from."""
        workspace = self.workspace
        paths = [workspace.phones_file, workspace.phone_map_file] if self.as_phones else []
        for name in *self.sets, *["dev"] * self.has_dev:
            paths += workspace.audio_files(name) + workspace.transcript_files(name, self.as_phones)
        for name in self._with_phones:
            paths += workspace.transcript_files(name, as_phones=True)
        return [*paths, *filter(None, map(self._given_alignment, self.sets)), workspace.data("dev") / "utt2spk"]

    def _set_dev_aside(self, transcripts: Transcripts) -> Transcripts:
        """Move part of the first set's transcripts to a dev set."""
        usable = [utterance for utterance in self.workspace.utterances(self.sets[0]) if utterance.id in transcripts]
        sets, grouping = split(usable, {"dev": self.config.training.dev_share})
        inform(f"There is no dev set, so {len(sets['dev'])} training utterances are set aside, by {grouping}.")
        return {utterance.id: transcripts.pop(utterance.id) for utterance in sets["dev"]}

    def _examples(self, model: AcousticModel, transcripts: Transcripts, left_out: dict[str, str]) -> TrainingSet:
        """It adds to `left_out`."""
        store = open_features(self.workspace, model, self.sets[0])
        for name in self.sets[1:]:
            store.join(open_features(self.workspace, model, name), self._prefixes[name])
        if not self.config.training.start_from:
            model.fit_normalisation(store)
        features, is_given = model.inputs_from(store), self.config.criterion.start != "uniform"
        given = self._joined(lambda name: read_ctm(path) if (path := self._given_alignment(name)) else {})
        if not self.as_phones:
            noise = self.workspace.noise
            given = {key: [item for item in row if noise.removed_from([item.label])] for key, row in given.items()}
        if given and self.as_phones and not all(map(self.workspace.has_phones, self.sets)):
            transcripts = with_given_variants(transcripts, given, model.units)
        examples, unfit = make_examples(model, features, transcripts)
        left_out |= unfit
        if is_given:
            examples, untimed = with_given_times(examples, transcripts, given, model)
            left_out |= untimed
        _require_some(examples, left_out)
        warn_left_out(left_out, "training")
        if sum(reason.startswith("too short") for reason in unfit.values()) > len(examples) / 10:
            inform("A lower model.stride, or units.kind=bpe, would let more of them in.")
        phones = self._joined(
            lambda name: self.workspace.transcripts(name, True)[0] if name in self._with_phones else {}
        )
        return with_phones(TrainingSet(features, examples), phones)

    def prepare(self, device: torch.device) -> Prepared:
        workspace, read = self.workspace, {name: self.workspace.transcripts(name, self.as_phones) for name in self.sets}
        transcripts, left_out = self._joined(lambda name: read[name][0]), self._joined(lambda name: read[name][1])
        _require_some(transcripts, left_out)
        if "test" in self.sets:
            warn("training.sets includes test, so a score on test will flatter the model")
        inventory = [workspace.phone_inventory] if self.as_phones else []
        model = new_model(workspace, self.config, [*transcripts.values(), *inventory], device)
        if self.has_dev:
            references, unscored = workspace.transcripts("dev", self.as_phones)
            warn_left_out(unscored, "dev")
        else:
            references = self._set_dev_aside(transcripts)
        if not any(references.values()):
            raise AsrkitError("the dev set holds no words, so no epoch can be chosen as the best")
        training = self._examples(model, transcripts, left_out)
        features = model.inputs_from(open_features(workspace, model, "dev")) if self.has_dev else training.features
        dev = DevSet(features, make_examples(model, features, references)[0], references, workspace.phone_map)
        return Prepared(model.to(device), training, dev, left_out)
