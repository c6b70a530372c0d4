"""Clipping through hooks on transformers' own models, against one autograd pass per record."""

from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from dpsweep.analysis.tracin import ExampleGradients
from dpsweep.errors import UserError
from dpsweep.gradients.segments import Segments
from dpsweep.gradients.tape import Tape
from dpsweep.models.dropout import Dropout, HostDropout
from dpsweep.models.hooks import Hooks
from dpsweep.randomness import Randomness
from support import tiny
from support.families import DECODERS, FAMILIES, case, fetched, record_gradients, save_family
from support.loop import clip_and_sum, relative_error


@pytest.fixture(scope="module")
def family_of(tmp_path_factory):
    @cache
    def pretrained(family):
        folder = tmp_path_factory.mktemp(family)
        return fetched(folder, name=save_family(folder / "model", family))

    return pretrained


def assert_matches_autograd(built, **options):
    reference = record_gradients(built)
    clip_norm = float(reference.norm(dim=1).median())
    assert relative_error(built.clipped_sum(clip_norm, **options), clip_and_sum(reference, clip_norm)) < 2e-5


@pytest.mark.parametrize("strategy", ["full", "encoder", "last1", "head", "bias", "lora"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_and_strategy(family_of, family, strategy):
    if strategy == "bias" and family in ("modernbert", "llama", "qwen3"):
        with pytest.raises(UserError, match="no biases"):
            case(family_of(family), strategy=strategy)
        return
    built = case(family_of(family), strategy=strategy)
    assert_matches_autograd(built)
    # Only DeBERTa sends something that the inputs share through the layers that it trains.
    assert built.network.encoder.one_at_a_time == (family == "deberta-v2" and strategy != "head")


@pytest.mark.parametrize("readout", ["sequence", "span"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_readout_in_small_micro_batches(family_of, family, readout):
    assert_matches_autograd(case(family_of(family), readout), tokens=14)


@pytest.mark.parametrize("strategy", ["full", "last1", "head", "lora"])
@pytest.mark.parametrize("family", DECODERS)
def test_the_next_token_through_tied_and_untied_output_layers(family_of, family, strategy):
    built = case(family_of(family), "next_token", strategy)
    assert ("head.weight" in built.network.trainable) == (strategy == "head" or (family, strategy) == ("llama", "full"))
    assert_matches_autograd(built)


@pytest.mark.parametrize("family", ["mpnet", "gpt2"])
@pytest.mark.parametrize("lengths", [(4, 4, 4, 4), (6, 2, 6), (1, 1)])
def test_sizes_that_coincide(family_of, family, lengths):
    assert_matches_autograd(case(family_of(family), lengths=lengths))


@pytest.mark.parametrize("family", FAMILIES)
def test_with_dropout_removing_a_record_moves_the_sum_by_the_clip_norm(family_of, family):
    built, everyone = case(family_of(family), dropout=0.3), list(range(5))
    whole = built.clipped_sum(0.01, tokens=30, secret=True)
    assert relative_error(whole, case(family_of(family)).clipped_sum(0.01)) > 0.1
    for record in (0, 3):
        without = built.clipped_sum(0.01, everyone[:record] + everyone[record + 1 :], tokens=30, secret=True)
        assert float((whole - without).norm()) == pytest.approx(0.01, rel=1e-4)


def test_under_hooks_an_inputs_dropout_is_the_same_beside_any_neighbours():
    def dropped(*indices):
        tokens = Segments(np.full(len(indices), 4), torch.device("cpu"))
        with Hooks(None, HostDropout(Randomness.seeded(0), 1, np.array(indices), tokens), len(indices), 4, set()):
            return nn.Dropout(0.5)(torch.ones(len(indices), 4, 16))

    (alone,) = dropped(7)
    assert torch.equal(alone, dropped(3, 7)[1]) and set(alone.flatten().tolist()) == {0, 2}


@pytest.mark.parametrize("family, readout", [("albert", "tokens"), ("deberta-v2", "tokens"), ("gpt2", "next_token")])
def test_tracin_products(family_of, family, readout):
    built = case(family_of(family), readout)
    reference, ours = record_gradients(built), ExampleGradients(built.network, built.feed(tokens=20))
    assert relative_error(torch.tensor(ours.among(range(5))), reference @ reference.T) < 2e-5
    assert relative_error(torch.tensor(ours.against([3, 0], ours, range(5))), reference[[3, 0]] @ reference.T) < 2e-5


@pytest.mark.parametrize("family", FAMILIES)
def test_each_layer_equals_transformers_and_cached_features_change_nothing(family_of, family):
    built = case(family_of(family), strategy="last1", lengths=(9, 4))
    network, feed = built.network, built.feed()
    batch, ids = feed.batch(np.arange(2)), torch.tensor(built.inputs.token_ids[9:]).long()[None]
    types = {"token_type_ids": batch.type_ids[None, 9:].cpu()} if family == "albert" else {}
    theirs = built.hub(ids, output_hidden_states=True, **types).hidden_states
    for ours, expected in zip(
        family_of(family).encoder()[0].to(tiny.DEVICE).hidden_states(batch, 3), theirs, strict=True
    ):
        torch.testing.assert_close(ours[9:].cpu(), expected[0], atol=1e-5, rtol=1e-4)
    assert network.cut == (0 if family == "albert" else 2)
    feed.features, feed.feature_bounds = (
        network.frozen_features(batch).cpu().numpy(),
        network.frozen_bounds(feed.inputs),
    )
    torch.testing.assert_close(network(feed.batch(np.array([1])), Tape(), Dropout()), built.logits()[9:])


def with_extra(built, layer):
    """Put `layer` after the first block's feed-forward part, in our model and in the reference."""
    for model in (built.network.encoder.model, built.hub):
        model.layers[0].mlp.down_proj = nn.Sequential(model.layers[0].mlp.down_proj, layer())
    for surveyed in ("_survey", "_layers"):
        vars(built.network.encoder).pop(surveyed, None)
    built.network.to(tiny.DEVICE)
    return built


def test_a_layer_of_an_unknown_type_is_clipped_exactly_on_the_slower_path(family_of):
    built = with_extra(case(family_of("llama")), nn.PReLU)
    assert_matches_autograd(built)
    assert built.network.encoder.one_at_a_time


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        self.seen += x.detach().sum()
        return x


@pytest.mark.parametrize(
    "layer, cause", [(Centred, "depends on the others"), (Remembering, r"learns model\.layers\.0")]
)
def test_a_model_whose_records_affect_each_other_is_refused(family_of, layer, cause):
    with pytest.raises(UserError, match=cause):
        with_extra(case(family_of("llama")), layer).clipped_sum(1.0)


def test_a_wrong_hook_is_refused_by_the_name_of_its_weight(family_of, monkeypatch):
    scaled = Tape.scaled
    monkeypatch.setattr(Tape, "scaled", lambda tape, weight, x, **_: scaled(tape, weight, x.detach()) + 0 * x)
    with pytest.raises(UserError, match=r"Cannot clip model\.embed_tokens\.weight and \d+ more"):
        case(family_of("llama")).clipped_sum(1.0)
