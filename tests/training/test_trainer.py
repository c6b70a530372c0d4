import numpy as np
import pytest
import torch

from dpsweep.analysis.canaries import Planted
from dpsweep.errors import UserError
from dpsweep.models.backbones.packed import attend
from dpsweep.models.dropout import DeviceDropout, HostDropout
from dpsweep.models.store import load_trained, save_trained
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import ChaChaRandomness, Randomness, SecretRandomness
from dpsweep.study.settings import Training
from dpsweep.tasks.batch import Batch
from dpsweep.training import trainer as trainer_module
from dpsweep.training.predict import logits_and_losses
from dpsweep.training.resume import History, restore_state, save_state
from dpsweep.training.schedule import checkpoint_steps, evaluation_steps, rate_factor
from dpsweep.training.trainer import Trainer
from support import loop, tiny
from support.loop import relative_error
from support.tiny import case

on_cpu = pytest.mark.skipif(tiny.DEVICE.type != "cpu", reason="holds bit for bit on a CPU only")


def trained(built, steps=10, **options):
    trainer = built.trainer(**options)
    for _ in range(steps):
        assert trainer.advance()
    return built.weights()


@pytest.mark.parametrize("empty_step", [1, 3])
def test_an_empty_draw_is_a_step_like_any_other(monkeypatch, empty_step):
    monkeypatch.setattr(
        trainer_module, "poisson_sample", lambda _, __, step, records: np.arange(0 if step == empty_step else 3)
    )
    built = case()
    trainer = built.trainer(warmup_steps=4)
    updates, update = [], trainer.optimizer.update
    monkeypatch.setattr(trainer.optimizer, "update", lambda *given: updates.append(given) or update(*given))
    for _ in range(empty_step):
        before = built.weights()
        trainer.advance()
    assert trainer.step == empty_step
    assert updates == [(step, 0.01 * (step / 4)) for step in range(1, empty_step + 1)]
    assert float(trainer.gradients.total.flat.std()) == pytest.approx(0.7 / 4, rel=0.03)
    assert (built.weights() != before).all()


def watched(key, steps=40):
    """[steps, records] twice: how many clip norms each of 100 records added, and the noise on its weight."""
    built, plan = case(strategy="head", lengths=(3,), layers=1), PrivacyPlan(101, 30, steps, 0.05, 0.5, 1e-5)
    planted = Planted.among(built.inputs, np.arange(1), np.ones(100, dtype=bool), built.network, plan)
    settings = Training(steps=steps, batch_size=30, clip_norm=0.5)
    feed, seen = tiny.Case(built.network, None, planted.inputs, planted.records).feed(), []
    trainer = Trainer(built.network, feed, planted.records, settings, 0.01, plan, SecretRandomness(bytes([key]) * 32))
    while trainer.step < steps and trainer.advance():
        seen.append(trainer.gradients.total.of(planted.weight)[:100, 0].cpu().numpy() * 30 / 0.5)
    return np.round(seen), seen - np.round(seen)


def test_every_step_takes_a_new_poisson_sample_and_new_noise_from_the_runs_key():
    (drawn, noise), (other_drawn, other_noise), rate = watched(1), watched(2), 30 / 101
    assert set(drawn.flat) == {0, 1}
    assert drawn.mean() == pytest.approx(rate, abs=0.025)
    assert drawn.sum(1).var() == pytest.approx(100 * rate * (1 - rate), rel=0.6)  # Batches of one size have none.
    assert drawn.sum(0).var() == pytest.approx(40 * rate * (1 - rate), rel=0.45)  # Nor do shuffled epochs.
    assert noise.std() == pytest.approx(0.05, rel=0.04)
    for ours, theirs in ((drawn, other_drawn), (noise, other_noise)):
        between_steps = np.corrcoef(np.concatenate([ours, theirs])) - np.eye(80)
        assert np.abs(between_steps).max() < 0.5


def test_no_step_is_taken_beyond_the_plan():
    trainer = case().trainer(steps=2, schedule="constant")
    assert trainer.advance() and trainer.advance()
    with pytest.raises(ValueError, match="all planned steps"):
        trainer.advance()


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("dropout", [0.0, pytest.param(0.2, marks=on_cpu)])
def test_micro_batches_do_not_change_the_weights(private, dropout):
    options = {"private": private, "optimizer": "sgd", "momentum": 0.9, "steps": 4}
    one, few, all_at_once = (trained(case(dropout=dropout), tokens=tokens, **options) for tokens in (1, 36, 768))
    assert relative_error(one, all_at_once) < 1e-12
    assert relative_error(few, all_at_once) < 1e-12


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("adamw", torch.optim.AdamW),
        ("adam", torch.optim.Adam),
        ("sgd", lambda groups: torch.optim.SGD(groups, momentum=0.5)),
    ],
)
@pytest.mark.parametrize("head_rate", [None, 0.03])
def test_without_privacy_it_is_ordinary_training(name, make, head_rate):
    ours, theirs = case(strategy="last1"), case(strategy="last1")
    weights = list(theirs.network.trainable.values())
    optimizer = make([{"params": [weight], "weight_decay": 0.1 * (weight.ndim > 1)} for weight in weights])
    paces = [3 if head_rate and key.startswith("head.") else 1 for key in theirs.network.trainable]
    for rate in (0.005, 0.01, 0.01, 0.005):
        parts = loop.record_gradients(theirs).mean(0).split([weight.numel() for weight in weights])
        for weight, part in zip(weights, parts, strict=True):
            weight.grad = part.view_as(weight).to(weight.device)
        torch.nn.utils.clip_grad_norm_(weights, 0.3)
        for group, pace in zip(optimizer.param_groups, paces, strict=True):
            group["lr"] = rate * pace
        optimizer.step()
    options = {"optimizer": name, "momentum": 0.5, "weight_decay": 0.1, "head_learning_rate": head_rate}
    trainer = ours.trainer(False, steps=4, batch_size=6, clip_norm=0.3, **options)
    assert all(trainer.advance() for _ in range(4))
    assert relative_error(ours.weights(), theirs.weights()) < 1e-7


@pytest.mark.parametrize(("optimizer", "cipher"), [("adamw", SecretRandomness), ("sgd", ChaChaRandomness)])
@pytest.mark.parametrize("private", [True, False])
def test_ten_steps_equal_four_and_six_after_a_restart(tmp_path, private, optimizer, cipher):
    """A GPU adds in no fixed order, so there they are equal but for rounding."""
    options, key = {"private": private, "optimizer": optimizer, "momentum": 0.9}, cipher(Randomness.secret().key)
    dtype, tolerance = (torch.float32, 0) if tiny.DEVICE.type == "cpu" else (torch.float64, 1e-8)
    whole, first, second = (case(dropout=0.1, dtype=dtype) for _ in range(3))
    trainer = first.trainer(randomness=key, **options)
    assert all(trainer.advance() for _ in range(4))
    save_state(tmp_path / "state", trainer, History(seconds=3.0), {})
    assert (tmp_path / "state").stat().st_mode & 0o077 == 0
    trainer = second.trainer(randomness=key, **options)
    assert restore_state(tmp_path / "state", trainer) == (History(seconds=3.0), {})
    assert all(trainer.advance() for _ in range(6))
    assert relative_error(second.weights(), trained(whole, randomness=key, **options)) <= tolerance


@pytest.mark.parametrize("strategy", ["full", "encoder", "last1", "head", "lstm-head", "bias", "lora"])
def test_trained_tensors_move_frozen_ones_stay_and_a_reload_gives_the_same_logits(tmp_path, strategy):
    built, fresh = (case(readout="sequence", strategy=strategy) for _ in range(2))
    trained(built, steps=3)
    for (name, after), before in zip(built.network.named_parameters(), fresh.network.parameters(), strict=True):
        assert torch.equal(after, before) != (name in built.network.trainable), name
    save_trained(built.network, tmp_path / "weights")
    load_trained(fresh.network, tmp_path / "weights")
    np.testing.assert_array_equal(*(logits_and_losses(one.network, one.feed())[0] for one in (built, fresh)))


@pytest.mark.parametrize(
    ("strategy", "trained_parts"),
    [("head", "head"), ("last1", "layers.2 pooler head"), ("encoder", "layers.0 layers.1 layers.2 pooler head")],
)
def test_strategies_count_from_the_models_real_depth(strategy, trained_parts):
    names = case(readout="sequence", strategy=strategy, layers=3).network.trainable
    parts = [name.split(".") for name in names]
    assert {".".join(part[1:3]) if part[0] == "encoder" else part[0] for part in parts} == set(trained_parts.split())


@on_cpu
@pytest.mark.parametrize("private", [True, False])
def test_running_out_of_memory_halves_the_micro_batch_and_changes_nothing(monkeypatch, private):
    cramped, roomy = case(dropout=0.1), case(dropout=0.1)
    forward, calls = cramped.network.forward, []

    def limited(batch, *rest):
        calls.append(batch.tokens.rows)
        if batch.tokens.rows > 15 or len(calls) == 9:  # Also once in the middle of a step.
            raise torch.OutOfMemoryError
        return forward(batch, *rest)

    monkeypatch.setattr(cramped.network, "forward", limited)
    options = {"private": private, "optimizer": "sgd", "tokens": 100}
    assert relative_error(trained(cramped, **options), trained(roomy, **options)) < 1e-12
    assert max(calls) > 15


def test_an_input_that_never_fits_is_a_plain_error(monkeypatch):
    built = case()

    def never(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(built.network, "forward", never)
    with pytest.raises(UserError, match="max_length"):
        built.trainer().advance()


@pytest.mark.parametrize("kind", ["host", "secret", "device"])
def test_dropout_has_its_rate_keeps_the_mean_and_follows_the_runs_randomness(kind):
    batch = Batch.of(tiny.made_up_inputs("tokens", (30, 20)), np.arange(2), torch.device("cpu"))

    def dropout(seed=0, step=1):
        key = Randomness.seeded(seed).key
        arguments = ((SecretRandomness if kind == "secret" else Randomness)(key), step, batch.indices)
        return DeviceDropout(*arguments) if kind == "device" else HostDropout(*arguments, batch.tokens)

    masks = [dropout(*given).rows(torch.ones(50, 2000), 0.1) for given in ((0, 1), (0, 1), (1, 1), (0, 2))]
    assert float((masks[0] == 0).float().mean()) == pytest.approx(0.1, abs=0.004)
    assert float(masks[0].mean()) == pytest.approx(1, abs=0.005)
    assert [torch.equal(masks[0], other) for other in masks[1:]] == [True, False, False]
    flat, one_hot = torch.zeros(50, 50, 30), torch.eye(30)[batch.tokens.position, None]
    weights = attend(torch.stack([flat, flat, one_hot.expand_as(flat)], 1), batch.tokens, dropout(), 0.1)
    weights = weights[30:].view(20, 50, 30)
    assert not weights[..., 20:].any()
    assert float((weights[..., :20] == 0).float().mean()) == pytest.approx(0.1, abs=0.01)
    assert float(weights.sum(-1).mean()) == pytest.approx(1, abs=0.01)


def test_on_a_gpu_without_kernels_secret_dropout_and_noise_still_come_from_the_cipher(monkeypatch):
    monkeypatch.setattr("dpsweep.gradients.segments._CHEAP_CALLS_ON", ())
    streams, bits = set(), SecretRandomness.bits
    monkeypatch.setattr(SecretRandomness, "bits", lambda self, *name: streams.add(name[0]) or bits(self, *name))
    trainer = case(dropout=0.1).trainer(randomness=Randomness.secret())
    trainer.gradients.private(np.arange(4), 1, trainer.plan)
    assert streams == {"noise", "dropout"}


def test_attention_with_dropout_that_drops_nothing_is_plain_attention():
    assert relative_error(case(dropout=1e-9).clipped_sum(0.1), case().clipped_sum(0.1)) < 1e-6


def test_a_run_without_privacy_reports_that_it_diverged():
    built = case()
    with torch.no_grad():
        built.network.head.bias[0] = float("nan")
    trainer = built.trainer(private=False)
    assert not trainer.advance()
    assert trainer.step == 0


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("strategy, dropout", [("head", 0.0), ("head", 0.3), ("last1", 0.0)])
def test_keeping_a_full_batch_between_steps_changes_nothing(monkeypatch, private, strategy, dropout):
    def trained():
        built = case(readout="sequence", strategy=strategy, dropout=dropout, settings=tiny.RECIPE)
        trainer = built.trainer(private, tokens=20, batch_size=6)
        feed = trainer.gradients.feed
        feed.features = built.network.frozen_features(feed.batch(np.arange(6))).cpu().numpy()
        feed.feature_bounds = built.network.frozen_bounds(feed.inputs)
        for _ in range(3):
            trainer.advance()
        return built.weights(), bool(trainer.gradients._kept)

    weights, kept = trained()
    monkeypatch.setattr("dpsweep.training.gradient._MOST_KEPT_BYTES", 0)
    anew, kept_anyway = trained()
    assert kept and not kept_anyway and relative_error(weights, anew) < 1e-12


def test_schedules():
    assert [rate_factor(Training(warmup_steps=2), step, 6) for step in range(1, 7)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert [rate_factor(Training(warmup_steps=2, schedule="constant"), step, 4) for step in range(1, 5)] == [
        0.5,
        1,
        1,
        1,
    ]
    assert evaluation_steps(Training(batch_size=4), 10, 9) == {3, 5, 8, 9}
    assert evaluation_steps(Training(evaluate_every=4), 1000, 9) == {4, 8, 9}
    assert checkpoint_steps(3, 100, 1022) == [800, 900, 1000]
    assert checkpoint_steps(3, 100, 50) == [50]


@pytest.mark.parametrize("readout", ["tokens", "sequence", "span"])
def test_evaluation_losses_equal_the_loop_with_dropout_off(readout):
    built = case(readout=readout, lengths=(5, [9, 4], 3), dropout=0.5)
    weights, inputs = loop.copied_weights(built), built.inputs
    with torch.no_grad():
        expected = [sum(loop.input_loss(built, weights, i) for i in inputs.of_example(e)).item() for e in range(3)]
    np.testing.assert_allclose(logits_and_losses(built.network, built.feed(12))[1], expected, rtol=1e-9)
