"""Mean pooling, scaling, the noisy mean, the label names and the automatic settings, against plain computations."""

import math
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
import torch.nn.functional as F
import transformers
from scipy.optimize import brentq
from scipy.stats import norm

from dpsweep.errors import UserError
from dpsweep.exports.finished import Finished
from dpsweep.files import read_json
from dpsweep.models.backbones.packed import our_name
from dpsweep.planning.graph import Graph
from dpsweep.privacy.accounting import run_epsilon
from dpsweep.privacy.composition import composed_epsilon
from dpsweep.privacy.entries import read_entries
from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.privacy.mechanisms.mean import mean_mechanism, noisy_mean
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness
from dpsweep.study.automatic import for_records, for_strategy
from dpsweep.study.grid import Budget
from dpsweep.study.load import load_study
from dpsweep.study.settings import Privacy, StatedTraining, Training
from dpsweep.training import start
from dpsweep.training.calibrate import seeded_guarantee
from dpsweep.training.rates import automatic_rate
from dpsweep.training.resume import History, restore_state, save_state
from dpsweep.training.schedule import evaluation_steps
from dpsweep.training.start import centre, record_means
from support.notes import private_study
from support.studies import NLI, POS, run_here, table, weights_of, write_study
from support.tiny import RECIPE, case

AUTOMATIC = {"optimizer": "auto", "batch_size": "auto", "steps": "auto"}


def exact_epsilon(noises, delta):
    """Of Gaussian mechanisms on all records, which compose to one (Balle and Wang 2018)."""
    mu = math.hypot(*(1 / noise for noise in noises))
    return brentq(lambda e: norm.cdf(mu / 2 - e / mu) - math.exp(e) * norm.cdf(-mu / 2 - e / mu) - delta, 0, 100)


@pytest.mark.parametrize("accountant", ["prv", "rdp"])
def test_the_noisy_mean_takes_its_share_and_epsilon_includes_it(accountant):
    settings = Training(steps=25, batch_size=1000, centring=0.2)
    guarantee = seeded_guarantee(Budget(epsilon=2), settings, Privacy(accountant=accountant), 1000)
    steps, mean = guarantee.plan.noise_multiplier / 5, guarantee.plan.named("mean").noise_multiplier
    assert mean**-2 / (mean**-2 + steps**-2) == pytest.approx(0.2)
    exact = exact_epsilon([steps, mean], 1e-5)
    assert exact <= guarantee.epsilon_spent <= min(2, exact * (1.01 if accountant == "prv" else 1.1))
    assert exact_epsilon([steps], 1e-5) < 0.9 * exact


def test_runs_and_groups_count_the_mean():
    run = [mean_mechanism(4.0), Mechanism(1.0, 20.0, 16)]
    assert composed_epsilon(run * 3, 1e-5) == pytest.approx(exact_epsilon([5, 4] * 3, 1e-5), rel=0.01)
    assert composed_epsilon(run, 1e-5, group_size=2) == pytest.approx(exact_epsilon([2.5, 2], 1e-5), rel=0.01)
    sampled = (mean_mechanism(4.0), Mechanism(0.1, 2.0, 50))
    assert run_epsilon(sampled, 1e-5, "prv") > 1.1 * run_epsilon(sampled[1:], 1e-5, "prv")


def mean_plan(records, noise):
    return records, mean_mechanism(noise)


@pytest.mark.parametrize("row", [[30.0, -40.0], [0.3, 0.4], [math.nan, 1.0], [math.inf, 0.0]])
def test_a_record_moves_the_sum_behind_the_mean_by_at_most_one(row):
    others, plan = torch.full((9, 2), 0.5), mean_plan(10, 1e-9)
    with_it = noisy_mean([others, torch.tensor([row])], *plan, Randomness.seeded(0))
    moved = 10 * (with_it - noisy_mean([others], *plan, Randomness.seeded(0)))
    expected = np.array(row) / max(np.hypot(*row), 1) if np.isfinite(row).all() else [0, 0]
    np.testing.assert_allclose(moved, expected, atol=1e-5)


def test_the_mean_has_the_planned_noise_and_shrinks_when_noise_outweighs_it():
    vectors = torch.zeros(4000, 2000)
    vectors[:, 0] = 1
    mean = noisy_mean(vectors.split(999), *mean_plan(4000, 3.0), Randomness.seeded(0))
    assert (4000 * mean[1:]).std() == pytest.approx(3.0, rel=0.05) and mean[0] == pytest.approx(1, abs=0.01)
    assert not torch.equal(mean, noisy_mean(vectors.split(999), *mean_plan(4000, 3.0), Randomness.seeded(1)))
    drowned = noisy_mean([vectors[:20]], *mean_plan(20, 3.0), Randomness.seeded(0))
    assert (drowned - vectors[0]).norm() < 1.2 < 3.0 * 2000**0.5 / 20


@pytest.mark.parametrize("private", [False, True])
def test_the_centre_is_the_same_from_a_few_records_at_a_time(monkeypatch, private):
    """All records' means at once would take several times the memory of the cached features."""
    centres, most = [], []
    plan = PrivacyPlan(6, 6, 1, 1.0, 1.0, 1e-5, before=(mean_mechanism(0.01),)) if private else None
    monkeypatch.setattr(start, "record_means", lambda *given: most.append(len(given[-1])) or record_means(*given))
    for at_once in (6, 2):
        monkeypatch.setattr(start, "_RECORDS_AT_ONCE", at_once + 1)
        made, most[:] = case(strategy="head", settings=RECIPE), []
        centre(made.network, made.feed(), made.records, plan, Randomness.seeded(0))
        centres.append(made.network.scaling.centre)
        assert max(most) == at_once
    assert centres[0].norm() > 0.1
    torch.testing.assert_close(*centres)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's mapped pages")
def test_cached_features_do_not_stay_in_a_jobs_memory(tmp_path):
    feed = case(strategy="head", settings=RECIPE).feed()
    np.ones((len(feed.inputs), 2**16), np.float32).tofile(file := tmp_path / "features")
    feed.features = np.memmap(file, np.float32, "r", shape=(len(feed.inputs), 2**16))
    feed.feature_bounds = np.arange(len(feed.inputs) + 1)
    assert feed.batch(np.arange(len(feed.inputs))).features.all()
    assert [mapped.rss for mapped in psutil.Process().memory_maps() if mapped.path == str(file)] == [0]


@pytest.mark.parametrize("readout", ["sequence", "tokens"])
def test_each_record_counts_once_in_the_mean_and_centring_keeps_the_logits(readout):
    made = case(readout=readout, strategy="head", groups=[0, 1, 0, 2, 0, 1], settings=RECIPE)
    network, feed, vectors = made.network, made.feed(tokens=16), []
    for example in range(6):
        batch = feed.batch(np.array([example]))
        *_, states = network.encoder.hidden_states(batch, 2)
        if readout == "sequence":
            vectors.append(F.normalize(states.mean(0), dim=0))
        else:
            vectors.append(states[batch.target_positions].mean(0) / network.scaling.typical_length)
    expected = torch.stack([torch.stack(vectors)[rows].mean(0) for rows in ([0, 2, 4], [1, 5], [3])])
    torch.testing.assert_close(record_means(network, feed, made.records, np.arange(3)), expected)
    torch.testing.assert_close(record_means(network, feed, made.records, np.array([1, 2])), expected[1:])
    network.names.strength.data.zero_()
    before = made.logits()
    centre(network, feed, made.records, None, Randomness.seeded(0))
    torch.testing.assert_close(network.scaling.centre, expected.mean(0))
    torch.testing.assert_close(made.logits(), before)


@pytest.mark.parametrize("strategy", ["head", "last1", "full"])
@pytest.mark.parametrize("groups", [None, [0, 1, 0, 2, 0, 1]])
def test_clipping_is_exact_with_mean_pooling_scaling_and_label_names(strategy, groups):
    made = case(readout="sequence", strategy=strategy, groups=groups, settings=RECIPE)
    network, hub = made.network, made.hub.double()
    ours = {name: weight.detach().cpu().clone().requires_grad_() for name, weight in network.named_parameters()}
    theirs = {name: ours[f"encoder.{our_name(name)}"] for name, _ in hub.named_parameters() if "pooler" not in name}
    centre, gain, names = (each.cpu() for each in (network.scaling.centre, network.scaling.gain, network.names.vectors))
    expected = 0
    for record in range(len(made.records)):
        losses = []
        for index in made.records.inputs_of(record):
            (one,) = made.inputs.example(index)
            given = {"input_ids": torch.tensor([one.token_ids]), "token_type_ids": torch.tensor([one.type_ids])}
            states = torch.func.functional_call(hub, theirs, (), given).last_hidden_state
            x = (F.normalize(states.mean(1)) - centre) * gain
            logits = x @ (ours["head.weight"] + ours["names.strength"] * names).T + ours["head.bias"]
            losses.append(F.cross_entropy(logits, torch.tensor(one.target_labels)))
        parts = torch.autograd.grad(torch.stack(losses).mean(), [ours[name] for name in network.trainable])
        gradient = torch.cat([part.flatten() for part in parts])
        expected = expected + gradient * min(1, 2.0 / gradient.norm())
    torch.testing.assert_close(made.clipped_sum(2.0), expected)


def test_a_resumed_run_keeps_its_centre_and_names(tmp_path):
    first, second = (case(readout="sequence", strategy="head", settings=RECIPE) for _ in range(2))
    first.network.scaling.centre.add_(0.1)
    first.network.names.vectors.mul_(2)
    save_state(tmp_path / "state", first.trainer(), History(), {})
    assert not torch.equal(first.logits(), second.logits())
    restore_state(tmp_path / "state", second.trainer())
    assert torch.equal(first.logits(), second.logits())


def test_a_plan_without_the_mean_is_refused_for_settings_that_centre():
    with pytest.raises(ValueError, match="other data or settings"):
        case(readout="sequence", strategy="head", settings=RECIPE).trainer(centring=0.03)


@pytest.mark.parametrize(
    ("kind", "strategy", "records", "expected"),
    [
        ("classification", "head", 9000, {"batch_size": 9000, "optimizer": "sgd", "pooling": "mean"}),
        ("tagging", "head", 50, {"batch_size": 50, "optimizer": "sgd", "pooling": "first", "centring": 0.03}),
        ("classification", "lora", 200_000, {"batch_size": 1024, "steps": 1954, "optimizer": "adamw"}),
        ("classification", "lstm-head", 40, {"batch_size": 40, "steps": 100, "centring": 0, "feature_length": None}),
        ("tagging", "last2", 1000, {"optimizer": "adamw", "head_learning_rate": 0.05}),
        ("qa", "last2", 1000, {"head_learning_rate": None}),
        ("qa", "head", 1000, {"batch_size": 128, "optimizer": "adamw", "centring": 0, "head_start": "random"}),
    ],
)
def test_automatic_settings(kind, strategy, records, expected):
    stated = StatedTraining(**RECIPE, **AUTOMATIC, centring=0.03)
    settings = for_records(for_strategy(stated, kind, strategy, bilstm=False), records)
    assert {key: getattr(settings, key) for key in expected} == expected


@pytest.mark.parametrize(("strategy", "expected"), [("full", 0.2), ("head", None), ("lstm-head", None)])
def test_a_stated_head_rate_holds_unless_only_the_head_is_trained(strategy, expected):
    stated = StatedTraining(**RECIPE, **AUTOMATIC, head_learning_rate=0.2)
    assert for_strategy(stated, "classification", strategy, bilstm=False).head_learning_rate == expected


def test_the_automatic_rate_rises_with_records_and_classes_and_falls_with_noise():
    def rate(records=5000, classes=20, noise=30.0, **changes):
        settings = Training(**{"optimizer": "sgd", "feature_length": 8, "schedule": "constant"} | changes)
        plan = PrivacyPlan(records, records, 60, noise, settings.clip_norm, 1e-5)
        return automatic_rate(settings, "classification", "head", classes, 60, plan)

    assert rate(records=500) < rate() < rate(records=50_000) and rate(classes=2) < rate() < rate(noise=3.0)
    for same_in_effect in (rate(clip_norm=2) * 2, rate(momentum=0.5) * 2, rate(schedule="linear") * 61 / 120):
        assert same_in_effect == pytest.approx(rate(), rel=0.01)


@pytest.mark.parametrize(("strategy", "slower"), [("full", 4), ("encoder", 4), ("last3", 4), ("lora", 4), ("bias", 1)])
def test_long_training_moves_pretrained_matrices_in_shorter_steps(strategy, slower):
    short, usual, long = (automatic_rate(Training(), "tagging", strategy, 7, steps, None) for steps in (20, 100, 1600))
    assert short == usual == pytest.approx(long * slower)


def test_a_tagger_without_privacy_takes_steps_as_long_as_a_private_one():
    """With shorter ones it lost to the tagger at epsilon 1 on EWT, and the report understated the cost."""
    settings = Training(optimizer="sgd", momentum=0.6, schedule="constant", feature_length=8, clip_norm=0.3)
    plan = PrivacyPlan(12543, 12543, 100, 38.0, 0.3, 1e-5)
    plain, private = (automatic_rate(settings, "tagging", "head", 17, 100, each) for each in (None, plan))
    assert private <= plain < 1.5 * private


def test_validation_at_named_steps():
    assert evaluation_steps(Training(evaluate_at=[100, 900]), 7000, 730) == {100, 730}
    assert evaluation_steps(Training(evaluate_at=[5], evaluate_every=20), 7000, 45) == {5, 20, 40, 45}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"training": {"centring": 0.03}}, r"training.centring: .*feature_length"),
        ({"training": {"feature_length": 8}}, r"training.feature_length: .*pooling: mean"),
        ({"variants": {"a": {"feature_length": 8}}}, r"variants.a.feature_length"),
        ({"training": {"batch_size": "all"}}, r"batch_size: 'all' is not a number.* auto or full"),
        ({"training": {"batch_size": 0}}, r"batch_size: should be greater than 0, not 0"),
        ({"training": {"centring": 0.9}}, r"centring: should be less than or equal to 0.5"),
        ({"learning_rates": ["auto"], "training": {"optimizer": "sgd"}}, r"learning_rates: with SGD"),
        ({"learning_rates": ["auto"], "selection": {"tune_at": 8}}, r"tune_at: the rate 'auto'"),
    ],
)
def test_settings_that_cannot_hold_are_refused_by_key(tmp_path, model, settings, message):
    with pytest.raises(UserError, match=message) as error:
        Graph(*load_study(write_study(tmp_path, model, tasks=[NLI], **settings)))
    assert "\n" not in str(error.value)


def test_a_secret_run_enters_its_mean_in_the_ledger_and_the_statement(tmp_path, model):
    training = RECIPE | AUTOMATIC | {"centring": 0.03, "steps": 3}
    root, _ = run_here(private_study(tmp_path, model, training=training, learning_rates=["auto"], audit={}))
    (entry,), (run,) = read_entries(tmp_path / "ledger"), table(root, "runs").to_dict("records")
    statement = read_json(root / f"privacy/runs/{run['run']}.json")
    assert run["run"].endswith("_lrauto_seed1") and run["learning_rate"] > 0
    noisy_count = read_json(root / f"runs/{run['run']}/train/run.json")["guarantee"]["plan"]["records"]
    assert run["batch_size"] == noisy_count
    count, mean, steps = entry.mechanisms
    assert statement["protection"]["mean_noise_multiplier"] == mean.noise_multiplier
    exact = exact_epsilon([steps.noise_multiplier / 3**0.5, mean.noise_multiplier, count.noise_multiplier], 1e-5)
    assert exact <= statement["epsilon"] == statement["all_runs"]["epsilon"] <= 1.01 * exact
    assert all(any(part in words for words in statement["words"]) for part in ("were centred", "list of labels"))


def test_the_centre_of_a_private_run_is_noisy_and_that_of_a_plain_run_exact(tmp_path, model):
    training = RECIPE | {"centring": 0.5, "steps": 1}
    settings = {"strategies": ["head"], "epsilons": [50, "inf"], "seeds": [1, 2]}
    root, _ = run_here(write_study(tmp_path, model, tasks=[NLI], training=training, **settings))
    centres = {run: Finished(root, run).model().network.scaling.centre for run in weights_of(root)}
    noisy, other, exact, same = centres.values()
    assert torch.equal(exact, same) and exact.norm() > 0.5
    deviation = read_json(root / "plans/nli_tiny_eps50/guarantee.json")["plan"]["before"][0]["noise_multiplier"] / 24
    for mean in (noisy, other):
        assert (mean - exact).square().mean().sqrt() == pytest.approx(deviation, rel=0.5)
    assert not torch.equal(noisy, other)


def test_the_model_at_epsilon_0_takes_the_nearest_label_name(tmp_path, model):
    task = {"name": "t", "kind": "classification", "data": {"train": "rows.csv", "validation": "rows.csv"}}
    names = {"card_lost": "card lost", "topUp": "top Up", "zzz": "zzz"}
    rows = pd.DataFrame([(f"{text}{end}", label) for label, text in names.items() for end in ("", " up", " z", " c")])
    rows.to_csv(tmp_path / "rows.csv", header=["text", "label"], index=False)
    root, _ = run_here(write_study(tmp_path, model, tasks=[task], strategies=["head"], references=True))
    encoder, tokenizer = (each.from_pretrained(model) for each in (transformers.AutoModel, transformers.AutoTokenizer))

    def embedded(texts):
        inputs = (tokenizer(text, return_tensors="pt") for text in texts)
        return F.normalize(torch.cat([encoder(**each).last_hidden_state.mean(1) for each in inputs]))

    nearest = np.array([*names])[(embedded(rows[0]) @ embedded(names.values()).T).argmax(1)]
    found = table(root, "baselines").query("language == 'mean' and metric == 'accuracy'").set_index("baseline")
    assert found.loc["epsilon_0", "value"] == pytest.approx((nearest == rows[1]).mean())
    assert found.loc["epsilon_0", "value"] > found.loc["majority", "value"]
    assert found.loc["tfidf", "value"] == 1 and found["model"].to_dict()["epsilon_0"] == "tiny"


def test_a_model_can_keep_only_its_lower_layers(tmp_path, model):
    models = [{"name": str(model), "label": "tiny", "layers": 1}]
    root, _ = run_here(write_study(tmp_path, model, tasks=[POS], models=models, strategies=["head"]))
    (run,) = weights_of(root)
    encoder = Finished(root, run).model().network.encoder
    whole = transformers.AutoModel.from_pretrained(model).encoder.layer
    assert len(encoder.layers) == 1 and torch.equal(encoder.layers[0].expand.weight, whole[0].intermediate.dense.weight)
    with pytest.raises(UserError, match="has 2 layers, not 3"):
        run_here(write_study(tmp_path, model, models=[models[0] | {"layers": 3}]))
