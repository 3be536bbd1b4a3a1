"""Systems side by side. A system is one choice of settings, decoded one way, with all of its seeds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

import numpy as np

from asrkit.errors import AsrkitError
from asrkit.prefixes import shared_start
from asrkit.records import Metric, Summary
from asrkit.scoring.bootstrap import interval, paired_test, resampled_error_rates, resampled_mean
from asrkit.scoring.error_rate import Counts, total

SEED = "training.seed"


@dataclass(frozen=True)
class ScoredDecode:
    model: str
    run: str
    metric: Metric
    settings: Mapping[str, Any]  # the model's, by dotted key
    training_data: str  # a digest; empty if it is not known, and the model then stands alone
    utterances: Mapping[str, Counts]

    @property
    def error_rate(self) -> float:
        return total(self.utterances.values()).error_rate or 0.0

    def is_another_seed_of(self, other: ScoredDecode) -> bool:
        same = (self.run, self.metric, self.training_data) == (other.run, other.metric, other.training_data)
        changed = {key for key, value in self.settings.items() if other.settings.get(key) != value}
        return same and bool(self.training_data) and changed == {SEED}


def _systems(decodes: Sequence[ScoredDecode]) -> dict[str, list[ScoredDecode]]:
    """Named after what their models' names share: lstm-1 and lstm-2, by best path, are lstm-*/best-path."""
    groups: list[list[ScoredDecode]] = []
    for decode in decodes:
        if group := next((group for group in groups if all(map(decode.is_another_seed_of, group))), None):
            group.append(decode)
        else:
            groups.append([decode])

    def short_name(group: list[ScoredDecode]) -> str:
        shared = "".join(shared_start([decode.model for decode in group]))
        return f"{shared}*/{group[0].run}" if shared and len(group) > 1 else full_name(group)

    def full_name(group: list[ScoredDecode]) -> str:
        return f"{'+'.join(decode.model for decode in group)}/{group[0].run}"

    names = list(map(short_name, groups))
    return {name if names.count(name) == 1 else full_name(g): g for name, g in zip(names, groups, strict=True)}


def _split_settings(systems: Mapping[str, list[ScoredDecode]]) -> tuple[Summary, dict[str, Summary]]:
    """What most systems have, and where each departs from that."""
    known = [group[0].settings for group in systems.values() if group[0].settings]
    values = {key: [settings[key] for settings in known] for key in (known[0] if known else ()) if key != SEED}
    usual = {key: max(found, key=found.count) for key, found in values.items()}
    return usual, {
        name: {key: value for key, value in group[0].settings.items() if usual.get(key, value) != value}
        for name, group in systems.items()
    }


def _counts(group: Sequence[ScoredDecode]) -> list[Iterable[Counts]]:
    return [decode.utterances.values() for decode in group]


def _compare_on_one_metric(
    systems: Mapping[str, list[ScoredDecode]], baseline: str | None
) -> tuple[list[Summary], list[Summary]]:
    columns = [counts for group in systems.values() for counts in _counts(group)]
    by_system = np.split(resampled_error_rates(columns), np.cumsum([len(g) for g in systems.values()])[:-1], axis=1)
    random = np.random.default_rng(1)
    samples = {name: resampled_mean(rates, random) for name, rates in zip(systems, by_system, strict=True)}
    rates = {name: [decode.error_rate for decode in group] for name, group in systems.items()}
    ranked = sorted(systems, key=lambda name: fmean(rates[name]))
    baseline = baseline if baseline and baseline in systems else ranked[0]

    def test(name: str, other: str) -> Summary:
        return paired_test(fmean(rates[name]) - fmean(rates[other]), samples[name] - samples[other])._asdict()

    rows = [
        {
            "system": name,
            "run": systems[name][0].run,
            "metric": systems[name][0].metric,
            "models": [
                {"model": decode.model, "seed": decode.settings.get(SEED), "error_rate": decode.error_rate}
                for decode in systems[name]
            ],
            "mean": fmean(rates[name]),
            "sd": stdev(rates[name]) if len(rates[name]) > 1 else None,
            # Resampled by itself, a system of one model has the very interval that `score` gives it.
            "interval": interval(resampled_mean(resampled_error_rates(_counts(systems[name])), random)),
            "reference_tokens": total(systems[name][0].utterances.values()).reference_tokens,
            "baseline": baseline,
            "against_baseline": None if name == baseline else test(name, baseline),
        }
        for name in ranked
    ]
    return rows, [
        {"system": worse, "against": better, **test(worse, better)} for better, worse in combinations(ranked, 2)
    ]


def _find_system(systems: Mapping[str, list[ScoredDecode]], wanted: str) -> str:
    found = [
        name
        for name, group in systems.items()
        if wanted == name or any(wanted in (decode.model, f"{decode.model}/{decode.run}") for decode in group)
    ]
    if len(found) != 1:
        raise AsrkitError(f"--baseline {wanted} must name one system; choose from {', '.join(found or systems)}")
    return found[0]


def compare_decodes(decodes: Sequence[ScoredDecode], baseline: str | None = None) -> Summary:
    """Best first within each metric. Each system is tested against the baseline, by default the best."""
    systems = _systems(decodes)
    baseline = baseline and _find_system(systems, baseline)
    usual, departures = _split_settings(systems)
    summary: Summary = {"systems": [], "pairs": [], "usual_settings": usual}
    for metric in sorted({decode.metric for decode in decodes}):
        rows, pairs = _compare_on_one_metric({n: g for n, g in systems.items() if g[0].metric == metric}, baseline)
        summary["systems"] += [row | {"settings": departures[row["system"]]} for row in rows]
        summary["pairs"] += pairs
    return summary
