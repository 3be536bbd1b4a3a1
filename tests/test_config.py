import pytest

from asrkit.config import PRESETS, Config, config_as_yaml, load_config
from asrkit.errors import AsrkitError


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_a_preset_survives_being_saved(preset, tmp_path):
    config = load_config(preset)
    (tmp_path / "saved.yaml").write_text(config_as_yaml(config))
    assert load_config(str(tmp_path / "saved.yaml")) == config


def test_overrides_beat_the_file_which_beats_the_defaults(tmp_path):
    (tmp_path / "c.yaml").write_text("model:\ntraining:\n  learning_rate: 1e-3\n  epochs: 5\nunits.size: 9\n")
    config = load_config(str(tmp_path / "c.yaml"), ["training.epochs=7", "features.energy=yes"])
    assert (config.training.learning_rate, config.training.epochs, config.units.size) == (0.001, 7, 9)
    assert config.features.energy is True
    assert config.model == Config().model


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.epoch=3", "did you mean training.epochs"),
        ("epochs=3", "did you mean training.epochs"),
        ("training.epochs=0", "training.epochs.*>= 1"),
        ("training.learning_rate=.nan", "training.learning_rate"),
        ("model.encoder=gru", "choose from bilstm, conformer"),
        ("model.waveform_blocks=[[20,0,10]]", "waveform_blocks.*>= 1"),
        ("topology.kind=no-blank", "choose from .*no_blank"),
        ("units.kind=words", "characters"),
        ("model.kernel=4", "must be odd"),
        ("training.epochs", "not KEY=VALUE"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(AsrkitError, match=message):
        load_config(None, [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  width: 8\nmodel:\n  layers: 2\n", "line 3.*given twice"),
        ("model:\n\twidth: 8\n", "line 2"),
        ("model: !!python/object/apply:os.getcwd []\n", "not valid YAML"),
        ("- model\n", "expected sections"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(AsrkitError, match=message):
        load_config(str(tmp_path / "c.yaml"))
