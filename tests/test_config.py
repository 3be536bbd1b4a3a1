import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from asrkit.config import PRESETS, Config, config_as_yaml, flat_settings, load_config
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
        ("model.epoch=3", "did you mean training.epochs"),
        ("training.dropout=0.2", "did you mean model.dropout"),
        ("model=lstm", "model is a section, whose settings are model.front_end"),
        ("training.epochs=1:30", "training.epochs: Expected `int"),
        ("training.epochs=true", "training.epochs: Expected `int"),
        ("features.bins=1000000000", "features.bins.*<= 512"),
        ("model.layers=1e9", "model.layers.*<= 1024"),
        ("model.width=100000", "billions of parameters"),
        (f"training.seed={2**64}", "training.seed"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(AsrkitError, match=message):
        load_config(None, [override])


def aliases(each):
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * each}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  width: 8\nmodel:\n  layers: 2\n", "line 3.*given twice"),
        ("model:\n\twidth: 8\n", "line 2.*spaces, not tabs"),
        ("model.width: 8\nmodel:\n  width: 9\n", "line 3.*given twice"),
        ("model:\n  width: !!python/name:os.getcwd\n", "line 2.*no tags"),
        ("\ntrainig:\n  epochs: 3\n", "line 2.*no section 'trainig'; did you mean training"),
        ("model:\n  width: 8\n  kernel: 4\n  layers: 1\n", "line 3.*must be odd"),
        ("model: &a [*a]\n", "inside what it stands for"),
        pytest.param("model: " + "[" * 100_000, "deeper than the limit of 20", id="deep"),
        pytest.param(aliases(1), "deeper than the limit of 20", id="deep by aliases"),
        pytest.param(aliases(9), "limit of 10,000 values", id="wide by aliases"),
        pytest.param("# a comment\n" * 100_000, "limit of 1 MiB", id="large"),
        ("model: !!python/object/apply:os.getcwd []\n", "not valid YAML"),
        ("- model\n", "expected sections"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(AsrkitError, match=message):
        load_config(str(tmp_path / "c.yaml"))


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "c.yaml"

    def load(text, overrides=(), encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return load_config(str(path), overrides)

    return load


@pytest.mark.parametrize(
    ("key", "written", "meant"),
    [
        ("training.learning_rate", "1e-3", 0.001),
        ("training.learning_rate", ".5E-2", 0.005),
        ("training.epochs", "1e2", 100),
        ("training.epochs", "010", 10),
        ("training.epochs", "null", None),
        ("training.snapshots", "no", False),
        ("training.sets", "[no, on, null, 12, 1.10, 2024-01-01]", ("no", "on", "null", "12", "1.10", "2024-01-01")),
        ("training.sets", "no", ("no",)),
        ("training.sets", "007,on", ("007", "on")),
        ("training.start_from", "no", "no"),
        ("training.start_from", "1.10", "1.10"),
        ("training.start_from", "'null'", "null"),
        ("training.start_from", "null", None),
        ("features.normalise", "none", "none"),
    ],
)
def test_a_value_is_read_by_its_settings_type(from_file, key, written, meant):
    section, name = key.split(".")
    for config in from_file(f"{section}:\n  {name}: {written}"), from_file("", [f"{key}={written}"]):
        found = flat_settings(config)[key]
        assert (found, type(found)) == (meant, type(meant))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(from_file, encoding):
    text = "model:\t\r\n\t\r\n  <<: {width: 4, layers: 2}\r\n  width:\t8\t# é"
    assert from_file(text, encoding=encoding) == load_config(None, ["model.width=8", "model.layers=2"])
    assert from_file("", encoding=encoding) == from_file("---\n# nothing", encoding=encoding) == Config()


def test_all_problems_come_at_once(from_file):
    with pytest.raises(AsrkitError) as caught:
        from_file("model:\n  widht: 8\n  layers: 0\ntraining:\n  warmup: 2\n", ["units.kind=words", "x"])
    expected = ["line 2: there is no setting", "line 3: setting model.layers", "line 5: setting training.warmup"]
    assert all(part in str(caught.value) for part in ["5 problems", *expected, "units.kind=words: ", "'x' is not"])


NAMES = st.sampled_from("no null ~ 1e3 0o7 = << é a#b".split()) | st.text("ab1_-.:#/@[,", min_size=1)


@given(st.lists(NAMES, min_size=1, max_size=3), NAMES, st.floats(1e-30, 1e9), st.integers(0, 2**63 - 1))
def test_any_settings_survive_being_saved(from_file, sets, start_from, rate, seed):
    training = {"sets": tuple(sets), "start_from": start_from, "learning_rate": rate, "seed": seed}
    config = from_file(yaml.safe_dump({"training": training}))
    assert {name: getattr(config.training, name) for name in training} == training
    assert from_file(config_as_yaml(config)) == config


def test_an_override_keeps_a_path_as_it_is():
    assert load_config(None, ["pretrained.encoder=@my: take #2"]).pretrained.encoder == "@my: take #2"


PIECES = ["\n", "\n  ", " ", "\t", '"\\U', *"[]{},:-?'\"!|", *"&a *a <<: !!int 1e999 .nan FFFFFFFF é".split()]


@given(st.sampled_from(sorted(flat_settings(Config()))), st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_value_is_taken_or_refused_with_its_origin(from_file, key, text):
    for arguments, origin in ([f"{key}: {text}"], "c.yaml"), (["", [f"{key}={text}"]], key):
        try:
            from_file(*arguments)
        except AsrkitError as error:
            assert origin in str(error)
