"""Clipping in models with an encoder and a decoder, against one autograd pass for each record."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers
from torch.func import functional_call

from dpsweep.errors import UserError
from dpsweep.models.readouts.next_token import NextToken
from dpsweep.study.settings import Training
from dpsweep.tasks.inputs import Input, Inputs, Records
from support import tiny
from support.families import fetched
from support.loop import clip_and_sum, relative_error
from tasks.writers import TWO_SIDED, save_two_sided

# The tokens of the encoder and of the decoder. Some are as many as the inputs of a batch, or just one.
SIDES = ((5, 3), (1, 5), (4, 1), (5, 5), (2, 2))


@pytest.fixture(scope="module")
def family_of(tmp_path_factory):
    @cache
    def pretrained(name):
        folder = tmp_path_factory.mktemp(name)
        return fetched(folder, name=save_two_sided(folder / "model", name))

    return pretrained


def case(pretrained, strategy, dropout=0.0, sides=SIDES):
    network = NextToken(*pretrained.encoder(dropout), 0, strategy, Training(lora_rank=2), seed=0)
    random, generator = np.random.default_rng(0), torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in network.trainable.values():
            weight += 0.1 * torch.randn(weight.shape, generator=generator)

    def one(read, written):
        ids, labels = random.integers(9, size=read + written).tolist(), random.integers(9, size=written).tolist()
        return Input(ids, [0] * read + [1] * written, list(range(read, read + written)), labels, 1 / written)

    inputs = Inputs.of([[one(*sizes)] for sizes in sides])
    hub = transformers.AutoModelForSeq2SeqLM.from_pretrained(pretrained.source.name).eval()
    return tiny.Case(network.to(tiny.DEVICE), hub, inputs, Records.of(inputs))


def record_gradients(built):
    """Through an untouched copy of transformers' whole model, with its own loss."""
    weights = {name: own.detach().cpu().clone().requires_grad_() for name, own in built.network.named_parameters()}
    rows = []
    for (one,) in map(built.inputs.example, range(built.inputs.examples)):
        theirs = {}
        for name, _ in built.hub.named_parameters():
            ours = "head.weight" if name == "lm_head.weight" else f"encoder.model.{name.removeprefix('model.')}"
            parent, _, layer = ours.removesuffix(".weight").rpartition(".")
            theirs[name] = weights[ours]
            if (up := weights.get(f"{parent}.adapters.{layer}.up.weight")) is not None:
                theirs[name] = theirs[name] + up @ weights[f"{parent}.adapters.{layer}.down.weight"]
        ids, read = torch.tensor([one.token_ids]), one.type_ids.index(1)
        given = {"decoder_input_ids": ids[:, read:], "labels": torch.tensor([one.target_labels])}
        loss = functional_call(built.hub, theirs, (ids[:, :read],), given).loss
        parts = torch.autograd.grad(loss, [weights[name] for name in built.network.trainable])
        rows.append(torch.cat([part.flatten() for part in parts]))
    return torch.stack(rows)


@pytest.mark.parametrize("strategy", ["full", "encoder", "last1", "lora"])
@pytest.mark.parametrize("name", TWO_SIDED)
def test_the_clipped_sum_is_autograds(family_of, name, strategy):
    for sides in (SIDES, ((1, 1), (1, 1))):
        reference = record_gradients(built := case(family_of(name), strategy, sides=sides))
        clip_norm = float(reference.norm(dim=1).median())
        assert relative_error(built.clipped_sum(clip_norm), clip_and_sum(reference, clip_norm)) < 5e-5
    # T5's table of relative positions acts on the whole batch.
    assert built.network.encoder.one_at_a_time == (name != "bart" and strategy in ("full", "encoder"))


@pytest.mark.parametrize("name", ["flan", "bart"])
def test_with_dropout_removing_a_record_moves_the_sum_by_the_clip_norm(family_of, name):
    built, everyone = case(family_of(name), "lora", dropout=0.3), list(range(5))
    whole = built.clipped_sum(0.01, secret=True)
    assert relative_error(whole, case(family_of(name), "lora").clipped_sum(0.01)) > 0.1
    for record in (0, 3):
        without = built.clipped_sum(0.01, everyone[:record] + everyone[record + 1 :], secret=True)
        assert float((whole - without).norm()) == pytest.approx(0.01, rel=1e-3)


def test_the_strategy_head_is_refused_before_any_step(family_of):
    with pytest.raises(UserError, match="'head' is not offered"):
        case(family_of("t5"), "head").clipped_sum(1.0)
