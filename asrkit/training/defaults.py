"""The settings that are null until the corpus and the method are known. The model keeps what they became."""

from msgspec.structs import replace

from asrkit.config import Config

# Without the standard topology's shared blank, one frequent label takes over the blank's part, and training sticks
# there. Priors make frequent labels dear, and annealing keeps the early alignments near the diagonal.
_PRIOR_SCALE, _ANNEALING = 0.5, 0.5
# Outputs that last many frames flicker between like labels, and each flicker would be an insertion.
_LABEL_PENALTIES = {"standard": 1.0, "blank_per_symbol": 1.0, "no_blank": 2.0, "sub_units": 0.0}


def with_noise(config: Config, training_seconds: float) -> Config:
    """Less speech needs more: 1.4 suits three minutes, and half of that forty."""
    if config.pretrained.noise is not None:
        return config
    noise = round(1.4 * (180 / max(180, training_seconds)) ** 0.25, 2)
    return replace(config, pretrained=replace(config.pretrained, noise=noise))


def with_defaults(config: Config, corpus_has_phones: bool) -> Config:
    units, topology, criterion = config.units, config.topology, config.criterion
    if units.kind == "auto":
        units = replace(units, kind="phones" if corpus_has_phones else units.without_phones)
    if (criterion.kind, topology.kind, bool(criterion.prior_scale)) == ("ctc", "standard", False):
        return replace(config, units=units)  # plain CTC needs none of them, and null means none

    if topology.silence is None and topology.kind in ("no_blank", "sub_units"):
        # A corpus that transcribes phones has a phone for silence.
        topology = replace(topology, silence=not (units.kind == "phones" and corpus_has_phones))
    if topology.label_penalty is None:
        topology = replace(topology, label_penalty=_LABEL_PENALTIES[topology.kind])
    if criterion.prior_scale is None and criterion.kind != "framewise":
        criterion = replace(criterion, prior_scale=_PRIOR_SCALE)
    if criterion.annealing is None and criterion.kind == "ctc" and topology.kind != "standard":
        criterion = replace(criterion, annealing=_ANNEALING)
    return replace(config, units=units, topology=topology, criterion=criterion)
