"""Framewise, Viterbi and prior-weighted training, and the optimiser's schedule."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from enumeration import enumerated_loss, path_score, paths_spelling
from interruptions import interrupted
from tones import SYMBOL_SECONDS, TINY_MODEL

from asrkit.config import load_config
from asrkit.ctc.topology import Topology
from asrkit.formats.ctm import read_ctm, write_ctm
from asrkit.formats.tables import read_table
from asrkit.models.acoustic import AcousticModel
from asrkit.records import Interval
from asrkit.report.inspection import error_signal
from asrkit.text.units import Units
from asrkit.training import criteria, loop
from asrkit.training.batching import PlannedBatch
from asrkit.training.criteria import Criterion
from asrkit.training.examples import Example
from asrkit.training.given_paths import bounds_of_path, bounds_of_times, nearest_path, uniform_bounds
from asrkit.training.optimisation import Optimiser
from asrkit.training.workers import Threads

CENTRES = np.arange(10) + 0.5


def model_with(*settings):
    """Its output frames are its input frames, 10 ms from time 0."""
    config = load_config("toy", ["units.kind=phones", *settings])
    return AcousticModel(config, Units("phones", ["<blk>", "a", "b"]))


def loss_of(criterion, logits, example):
    lengths = torch.tensor([len(logits)])
    padded = torch.cat([logits, torch.randn(2, logits.shape[1])])[None]
    return criterion.losses(padded, lengths, PlannedBatch([example], [len(logits)])).values[0]


def planted_times(exp, set_name, by_word):
    times = {}
    for key, text in read_table(exp / "data" / set_name / "text").items():
        times[key], start = [], 1
        for word in text.split():
            for label in [word] if by_word else word:
                times[key].append(Interval(label, start * SYMBOL_SECONDS, (start + len(label)) * SYMBOL_SECONDS))
                start += len(label)
            start += 1
    return times


@pytest.mark.parametrize(
    ("topology", "labels", "times", "expected"),
    [
        (Topology(3), [1, 2], [(1, 4), (6, 9)], [0, 1, 1, 1, 0, 0, 2, 2, 2, 0]),
        (Topology(3), [1, 2], [(0, 4), (4, 10)], [1, 1, 1, 1, 2, 2, 2, 2, 2, 2]),
        (Topology(3), [1, 1], [(0, 4.4), (4.4, 10)], [1, 1, 1, 1, 0, 1, 1, 1, 1, 1]),  # a repeat needs its blank
        (Topology(3), [], [], [0] * 10),
        (Topology(3, kind="no_blank"), [1, 2], [(1, 4), (6, 9)], [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]),
        (Topology(3, kind="no_blank"), [1, 2, 1], [(0, 4.1), (4.1, 4.2), (4.2, 10)], [0] * 4 + [1] + [0] * 5),
        (Topology(3, kind="sub_units", silence=True), [2, 1], [(1, 5), (5, 7)], [0, 3, 3, 4, 4, 1, 2, 0, 0, 0]),
        (Topology(3, kind="blank_per_symbol"), [1, 2], [(1, 4), (6, 9)], [0, 1, 1, 1, 3, 3, 2, 2, 2, 4]),
    ],
)
def test_given_times_become_the_nearest_path_that_spells_the_labels(topology, labels, times, expected):
    graph = topology.graph(np.array(labels, dtype=np.int64))
    states = nearest_path(graph, bounds_of_times(graph, np.array(times), 10), CENTRES)
    assert graph.tokens[states].tolist() == expected
    assert nearest_path(graph, bounds_of_path(graph, states, 0, 1), CENTRES).tolist() == states.tolist()


def test_a_uniform_start_gives_each_state_the_same_time():
    graph = Topology(3).graph(np.array([1, 2]))
    assert graph.tokens[nearest_path(graph, uniform_bounds(graph, 10), CENTRES)].tolist() == [
        0,
        0,
        1,
        1,
        0,
        0,
        2,
        2,
        0,
        0,
    ]


def test_framewise_loss_is_cross_entropy_against_times_that_stretch_with_the_audio():
    criterion, logits = Criterion(model_with("criterion.kind=framewise"), None), torch.randn(8, 3)
    example = Example("u", np.array([2, 1]), 4, 1, np.array([[0.01, 0.02], [0.02, 0.04]]))  # now twice as slow
    expected = -path_score(logits.log_softmax(1), [0, 0, 2, 2, 1, 1, 1, 1])
    torch.testing.assert_close(loss_of(criterion, logits, example), expected)


def test_viterbi_loss_follows_its_start_for_a_round_and_then_the_best_path():
    model = model_with("criterion.kind=viterbi", "criterion.realign=batch", "criterion.rounds=3")
    criterion, logits, example = Criterion(model, None), torch.randn(5, 3), Example("u", np.array([1, 2]), 5, 1)
    log_probs = logits.log_softmax(1)
    criterion.start_epoch(2, epochs=6)
    torch.testing.assert_close(loss_of(criterion, logits, example), -path_score(log_probs, [0, 1, 0, 2, 0]))
    criterion.start_epoch(3, epochs=6)
    best = max(path_score(log_probs, path) for path in paths_spelling([1, 2], 5, 3, 0))
    torch.testing.assert_close(loss_of(criterion, logits, example), -best)


def test_priors_are_the_running_mean_of_the_outputs_and_divide_them():
    model = model_with("criterion.prior_scale=0.5")
    criterion, example = Criterion(model, None), Example("u", np.array([1, 1]), 5, 1)
    logits, before = torch.randn(5, 3, requires_grad=True), model.prior.clone()
    padded = torch.cat([logits.detach(), torch.randn(2, 3)])[None]
    criterion.update_prior(criterion.output_sums(padded, torch.tensor([5])))
    loss = loss_of(criterion, logits, example)
    torch.testing.assert_close(model.prior, before.lerp(logits.detach().softmax(1).mean(0), criteria.PRIOR_UPDATE))
    expected = enumerated_loss((logits.softmax(1) / model.prior**0.5).log(), [1, 1], 0)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in (loss, expected)))


def test_annealing_flattens_the_scores_that_the_occupancies_come_from():
    criterion = Criterion(model_with("criterion.annealing=0.4"), None)
    logits, batch = torch.randn(5, 3, requires_grad=True), PlannedBatch([Example("u", np.array([1, 2]), 5, 1)], [5])
    criterion.losses(logits[None], torch.tensor([5]), batch, share_done=0.1).values.backward()
    flattened = (logits.detach() / 4).requires_grad_()
    (occupancy,) = torch.autograd.grad(-enumerated_loss(flattened, [1, 2], 0), flattened)
    torch.testing.assert_close(logits.grad, logits.softmax(1) - occupancy)


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["criterion.prior_scale=0.3"],
        ["topology.kind=sub_units", "criterion.prior_scale=0.3"],
        ["criterion.kind=viterbi", "criterion.realign=batch", "criterion.prior_scale=0.3"],
        ["criterion.kind=framewise", "topology.kind=blank_per_symbol"],
    ],
)
def test_the_reports_error_signal_is_minus_trainings_gradient(settings):
    model = model_with(*settings)
    criterion, logits = Criterion(model, None), torch.randn(9, model.topology.outputs, requires_grad=True)
    example = Example("u", np.array([2, 1]), 9, 1, np.array([[0.01, 0.04], [0.05, 0.08]]))
    criterion.start_epoch(9, epochs=9)
    loss_of(criterion, logits, example).backward()
    signal = error_signal(model, example, model.log_probs(logits.detach()).numpy())
    np.testing.assert_allclose(signal, -logits.grad, atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "settings",
    [
        "criterion.prior_scale=0.3",
        "topology.kind=no_blank",
        "topology.kind=sub_units",
        "topology.kind=blank_per_symbol",
        "criterion.kind=viterbi topology.kind=no_blank",
        "criterion.kind=viterbi topology.kind=sub_units criterion.realign=batch",
    ],
)
def test_each_criterion_and_topology_learns_decodes_and_aligns(cli, trained, settings, device):
    cli("train", trained, "--name", "m", *TINY_MODEL, *settings.split(), "--device", device)
    for options in [], ["--beam", "4"]:
        cli("decode", trained, *options, "--device", device)
        assert cli("score", trained, "--json")["error_rate"] < 15
    cli("align", trained, "--device", device)
    assert word_boundary_error(trained, "m") < SYMBOL_SECONDS / 2


def word_boundary_error(exp, model):
    found, planted = read_ctm(exp / "align" / model / "test/words.ctm"), planted_times(exp, "test", by_word=True)
    pairs = [pair for key in planted for pair in zip(found[key], planted[key], strict=True)]
    return np.abs([[ours.start - true.start, ours.end - true.end] for ours, true in pairs]).mean()


@pytest.mark.parametrize("by_word", [False, True])
def test_framewise_training_learns_the_times_that_it_is_given(cli, trained, by_word):
    times = planted_times(trained, "train", by_word)
    absent, misspelt, too_long = list(times)[:3]
    del times[absent]
    times[misspelt][0] = times[misspelt][0]._replace(label="x")
    times[too_long] = [time._replace(start=1000 * time.start, end=1000 * time.end) for time in times[too_long]]
    write_ctm(trained / "given.ctm", times)
    command = [
        "train",
        trained,
        "--name",
        "m",
        *TINY_MODEL,
        "criterion.kind=framewise",
        "criterion.alignment=given.ctm",
    ]
    cli(*command)
    reasons = read_table(trained / "models/m/left_out")
    assert [reasons.pop(key)[:20] for key in (absent, misspelt, too_long)] == [
        "not in the alignment",
        "the alignment has ot",
        "the alignment runs t",
    ]
    assert not reasons
    cli("align", trained)
    assert word_boundary_error(trained, "m") < 0.015  # half a frame

    write_ctm(trained / "given.ctm", planted_times(trained, "train", by_word))
    assert "given.ctm has changed" in cli(*command, status=1).err


def test_viterbi_training_starts_from_another_models_alignment(cli, trained):
    cli("align", trained, "--set", "train", "--plain")
    start = "criterion.alignment=align/default/train/phones.ctm"
    result = cli("train", trained, "--name", "m", *TINY_MODEL, "criterion.kind=viterbi", start, "--json")
    assert result["left_out"] == 0
    assert result["dev_error_rate"] < 15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("criterion.kind=framewise", "no reference times; set criterion.alignment"),
        ("criterion.kind=viterbi criterion.alignment=nope.ctm", "no file nope.ctm"),
        ("criterion.kind=viterbi criterion.alignment=data/train/text", "text, line 1: expected id, channel"),
        ("criterion.alignment=reference", "ctc sums over all alignments"),
        ("features.kind=waveform", "go together"),
        ("-c toy", "train holds audio"),
    ],
)
def test_settings_that_cannot_train_say_why(cli, trained, settings, message):
    assert message in cli("train", trained, "--name", "m", *settings.split(), status=1).err
    assert not (trained / "models/m").exists()


@pytest.mark.parametrize("stop_in", [4, 8])
def test_rounds_priors_noise_and_sgd_all_resume_to_the_same_weights(cli, trained, stop_in):
    methods = ["criterion.kind=viterbi", "criterion.rounds=3", "training.weight_noise=0.01"]
    command = [
        "train",
        trained,
        *TINY_MODEL,
        *methods,
        "training.epochs=8",
        "training.sgd_share=0.25",
        "--device",
        "cpu",
    ]
    cli(*command, "--name", "unbroken")
    with interrupted(stop_in, batch=2):
        cli(*command, "--name", "broken", status=130)
    cli(*command, "--name", "broken")
    files = (trained / "models" / name / "checkpoints/last.safetensors" for name in ("broken", "unbroken"))
    torch.testing.assert_close(*map(safetensors.torch.load_file, files), rtol=0, atol=0)


def test_sgd_follows_adam_from_its_best_weights(cli, trained, monkeypatch):
    rates, heads = iter([50.0, 10.0, 30.0, 40.0]), []

    def evaluate(model, *_):
        heads.append(model.head[1].weight.detach().cpu().clone())
        return {"dev_error_rate": next(rates), "dev_loss": 1.0, "blank_rate": 0.5}

    monkeypatch.setattr(loop, "evaluate", evaluate)
    schedule = ["training.epochs=4", "training.sgd_share=0.25", "training.schedule=constant", "training.warmup=0"]
    cli("train", trained, "--name", "m", *TINY_MODEL, *schedule)
    rows = map(json.loads, (trained / "models/m/metrics.jsonl").read_text().splitlines())
    assert [row["learning_rate"] for row in rows] == [1e-2, 1e-2, 1e-2, 1e-5]
    assert 0 < heads[3].dist(heads[1]) < heads[3].dist(heads[2]) / 10


def test_an_sgd_step_is_for_the_loss_per_utterance_with_l2():
    settings = ["training.sgd_share=0.5", "training.sgd_learning_rate=0.1", "training.sgd_weight_decay=0.01"]
    layer = torch.nn.Linear(1, 1, bias=False)
    optimiser, before = Optimiser(layer, load_config(None, settings).training, epochs=2), layer.weight.item()
    (2 * layer.weight.sum()).backward()
    optimiser.step(epochs_done=1.5, labels_per_utterance=30, threads=Threads())
    assert layer.weight.item() == pytest.approx(before - 0.1 * (30 * 2 + 0.01 * before))


def test_weight_noise_reaches_the_gradient_and_leaves_the_weights_clean():
    layer = torch.nn.Linear(100, 100)
    clean = layer.weight.detach().clone()
    optimiser = Optimiser(layer, load_config(None, ["training.weight_noise=0.01", "training.clip_norm=99"]).training, 1)
    with optimiser.noisy_weights(seed=[0]):
        (layer.weight.square().sum() / 2).backward()  # its gradient is the weights that it saw
    assert (layer.weight.grad - clean).std() == pytest.approx(0.01, rel=0.05)
    assert torch.equal(layer.weight, clean)


def test_a_model_from_before_a_setting_existed_is_still_up_to_date(cli, trained, tmp_path):
    path = trained / "models/default/stage.json"
    record = json.loads(path.read_text())
    del record["settings"]["criterion"]["rounds"], record["settings"]["model"]["heads"]
    path.write_text(json.dumps(record | {"fingerprint": "of the settings that there were then"}))
    shutil.rmtree(trained / "models/default/snapshots")
    assert cli("train", trained, *TINY_MODEL, "--json")["skipped"]
    assert "(training.seed was 1)" in cli("train", trained, *TINY_MODEL, "training.seed=2", status=1).err
