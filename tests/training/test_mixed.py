"""The mixed head: its features, its clipping and its balancing, each against a plain computation."""

import itertools
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from sklearn.metrics import f1_score

from dpsweep.errors import UserError
from dpsweep.gradients.tape import Tape
from dpsweep.models import letters
from dpsweep.models.dropout import Dropout
from dpsweep.models.fetch import fetch_model
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.privacy.mechanisms.classes import classes_mechanism, noisy_tally
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness
from dpsweep.registry import task_kind
from dpsweep.study.settings import Training
from dpsweep.tasks.balancing import logit_histograms, prior_shift, threshold_shift
from dpsweep.tasks.inputs import Inputs, Records
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.tasks.valid_tags import best_valid_tags
from dpsweep.training.balance import balance
from dpsweep.training.device import Runtime
from dpsweep.training.features import Feed
from dpsweep.training.gradient import Gradients
from dpsweep.training.start import centre
from support import tiny
from support.loop import clip_and_sum, relative_error

TAGS = ["O", "B-X", "I-X", "B-Y", "I-Y"]
TEXTS = ["yes", "a text that takes up several windows of this length", "no, not so", "so so", "one more", "and last"]
WORDS = [text.split() for text in TEXTS]
EXAMPLES = {
    "classification": pd.DataFrame({"text": TEXTS, "text_pair": [None, *TEXTS[:-1]], "label": list("abcaba")}),
    "multilabel": pd.DataFrame({"text": TEXTS, "text_pair": None, "label": [[], ["a", "c"], ["b"], ["a"], [], ["c"]]}),
    "tagging": pd.DataFrame({"words": WORDS, "tags": [list("abc" * 4)[: len(words)] for words in WORDS]}),
}


def mixed(folder, base, kind="classification", examples=None, prefix=None, **settings):
    source = ModelSource(name=str(base), data_dir=folder, reader=kind != "tagging", prefix=prefix)
    fetch_model(source=source, cache_dir=folder, out=folder)
    task = task_kind(kind)(list("abc"))
    training = Training(
        **{"features": "mixed", "feature_length": 8, "max_length": 16, "head_start": "labels"} | settings
    )
    network = Pretrained(folder, source, folder).network(task, "head", training, seed=0).to(tiny.DEVICE)
    inputs = Inputs.of(task.encode(EXAMPLES[kind] if examples is None else examples, Tokenizer(folder), training))
    return task, network, Feed(inputs, Runtime(tiny.DEVICE, 1000, "float32"))


def everything(feed):
    return feed.batch(np.arange(len(feed.inputs)))


def disturb(network):
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for tensor in network.learnt.values():
            tensor += 0.1 * torch.rand(tensor.shape, generator=generator).to(tensor) - 0.04


def plain_logits(network, features, weights):
    scaling = network.scaling
    blocks = [
        x * gain for x, gain in zip((features - scaling.centre).split(scaling.sizes, 1), scaling.gain, strict=True)
    ]
    shares = scaling.shares * (3 * weights["gates"]).exp()
    layers = [weights["head.weight"], *(weights[f"others.{n}.weight"] for n in range(len(blocks) - 1))]
    parts = zip(blocks, layers, shares / shares.sum(), strict=True)
    logits = weights["head.bias"] + sum(share.sqrt() * x @ layer.T for x, layer, share in parts)
    return logits if network.names is None else logits + weights["names.strength"] * blocks[0] @ network.names.vectors.T


@pytest.mark.parametrize(
    "kind, pairs", [("classification", "joint"), ("classification", "apart"), ("tagging", "joint")]
)
@pytest.mark.parametrize("groups", [range(6), [0, 1, 0, 2, 2, 2]])
def test_every_step_on_cached_features_clips_as_a_loop_over_records_does(tmp_path, model, kind, pairs, groups):
    _, network, feed = mixed(tmp_path, model, kind, pairs=pairs)
    inputs, records = feed.inputs, Records.of(feed.inputs, np.array(groups))
    features = network.features(everything(feed), Tape(), Dropout())
    feed.features, feed.feature_bounds = (
        network.frozen_features(everything(feed)).cpu().numpy(),
        network.frozen_bounds(inputs),
    )
    disturb(network)
    gradients = Gradients(network, feed, records, Randomness.seeded(0))
    for step in (1, 2):  # The second takes the inputs' products from the first.
        weights = {name: weight.detach().clone().requires_grad_() for name, weight in network.trainable.items()}
        labels = torch.tensor(inputs.target_labels).long().to(tiny.DEVICE)
        losses = F.cross_entropy(plain_logits(network, features, weights), labels, reduction="none")
        by_input = [part.sum() for part in losses.split(np.diff(inputs.target_bounds).tolist())]
        shares, rows = inputs.weights * records.example_shares, []
        for record in range(len(records)):
            loss = sum(by_input[index] * shares[index] for index in records.inputs_of(record))
            parts = torch.autograd.grad(loss, list(weights.values()), retain_graph=True)
            rows.append(torch.cat([part.flatten() for part in parts]))
        clip_norm = float(torch.stack(rows).norm(dim=1).median())
        gradients.private(np.arange(len(records)), step, PrivacyPlan(len(records), 1, 2, 0.0, clip_norm, 1e-5))
        assert relative_error(gradients.total.flat, clip_and_sum(rows, clip_norm)) < 1e-4
        with torch.no_grad():
            network.head.weight.mul_(-2)


@pytest.mark.parametrize("kind", ["classification", "tagging"])
def test_an_examples_features_do_not_depend_on_the_others(tmp_path, model, kind):
    _, network, feed = mixed(tmp_path, model, kind)
    alone = [network.features(feed.batch(np.array([index])), Tape(), Dropout()) for index in range(len(feed.inputs))]
    torch.testing.assert_close(network.features(everything(feed), Tape(), Dropout()), torch.cat(alone))


def test_centring_keeps_the_logits_and_the_plain_head_gives_them(tmp_path, model):
    _, network, feed = mixed(tmp_path, model)
    disturb(network)
    network.names.strength.data.zero_()
    before = network(everything(feed), Tape(), Dropout())
    centre(network, feed, Records.of(feed.inputs), None, Randomness.seeded(0))
    features = network.features(everything(feed), Tape(), Dropout())
    torch.testing.assert_close(network.scaling.centre, features.mean(0))
    torch.testing.assert_close(network(everything(feed), Tape(), Dropout()), before, atol=1e-4, rtol=1e-4)
    disturb(network)
    expected = network(everything(feed), Tape(), Dropout())
    torch.testing.assert_close(F.linear(features, **network.plain_head()), expected, atol=1e-4, rtol=1e-4)


def test_the_end_of_a_long_text_is_read(tmp_path, model):
    texts = pd.DataFrame({"text": ["word " * 40 + end for end in ("yes", "no")], "text_pair": None, "label": "a"})
    _, network, feed = mixed(tmp_path, model, examples=texts)
    one, other = network.frozen_features(everything(feed))
    assert all(
        (a - b).norm() > 1e-3
        for a, b in zip(one.split(network.scaling.sizes), other.split(network.scaling.sizes), strict=True)
    )


def test_character_grams_are_those_of_the_text_however_it_is_cut_into_subwords():
    def counts(*tokens):
        codes = [[ord(letter) + 1 for letter in token.ljust(6, "\0")] for token in tokens]
        return letters.gram_counts(torch.tensor([codes]) * (torch.tensor([codes]) > 1))[0]

    text = " banana split"
    found = counts(" ban", "", "ana", " split")
    assert torch.equal(found, counts(" b", "anana", " sp", "lit", ""))
    grams = Counter(text[start : start + n] for n in (2, 3, 4) for start in range(len(text) - n + 1))
    assert sorted(found[found != 0].abs().tolist()) == sorted(grams.values())


def sentence_encoder(folder, model, pooling, **more):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    layers = [modules.Transformer(str(model), max_seq_length=20), modules.Pooling(16, pooling, **more)]
    layers += [modules.Dense(16, 12), modules.Dense(12, 10, bias=False, activation_function=torch.nn.Identity())]
    encoder = SentenceTransformer(modules=layers, prompts={"query": "q: "}, default_prompt_name="query", device="cpu")
    encoder.save(str(folder), create_model_card=False)
    return encoder


@pytest.mark.parametrize(
    "pooling, more", [("cls", {}), ("mean", {}), ("mean", {"include_prompt": False}), ("max", {}), ("lasttoken", {})]
)
def test_the_sentence_vector_is_that_of_sentence_transformers(tmp_path, model, pooling, more):
    theirs, texts = sentence_encoder(tmp_path / "base", model, pooling, **more), ["yes", "no, not so", "x" * 16]
    examples = pd.DataFrame({"text": [*texts, "x" * 17], "text_pair": None, "label": "a"})
    _, network, feed = mixed(tmp_path, tmp_path / "base", examples=examples, max_length=100)
    network.reader.origin.zero_()
    ours = network.frozen_features(everything(feed))[:3, :10]
    np.testing.assert_allclose(ours.cpu(), theirs.encode(texts, normalize_embeddings=True), atol=1e-5)
    assert feed.inputs.lengths[2:].tolist() == [20, 25]  # One more letter takes a second window of the model's length.


def test_a_contract_that_cannot_be_followed_is_refused(tmp_path, model):
    sentence_encoder(tmp_path / "base", model, "weightedmean")
    with pytest.raises(UserError, match="pools its tokens by weightedmean"):
        mixed(tmp_path, tmp_path / "base")
    (tmp_path / "base/modules.json").write_text(json.dumps([{"type": "models.LSTM", "path": ""}]))
    with pytest.raises(UserError, match="has a module LSTM"):
        mixed(tmp_path, tmp_path / "base")


def test_valid_tags_are_the_best_of_all_valid_sequences():
    def is_valid(tags):
        return all(tag[0] != "I" or tag[1:] == last[1:] for last, tag in itertools.pairwise(["O", *tags]))

    random = np.random.default_rng(0)
    for words in (1, 2, 3, 4) * 10:
        logits = random.normal(size=(words, len(TAGS)))
        valid = [tags for tags in itertools.product(range(5), repeat=words) if is_valid([TAGS[tag] for tag in tags])]
        assert tuple(best_valid_tags(logits, TAGS)) == max(valid, key=lambda tags: logits[range(words), tags].sum())


def test_a_record_moves_the_tally_by_at_most_one_and_the_noise_has_its_deviation():
    tallies, mechanism = np.random.default_rng(0).integers(4, size=(5, 4000)).astype(float), classes_mechanism(7.0)
    all_five, four = (noisy_tally(csr_array(tallies[:n]), mechanism, Randomness.seeded(0)) for n in (5, 4))
    np.testing.assert_allclose(all_five - four, tallies[4] / np.linalg.norm(tallies[4]), atol=0.011)
    assert np.std(four) == pytest.approx(7, rel=0.05)


def test_balancing_counts_a_person_once_and_only_through_the_plans_mechanism(tmp_path, model):
    task, network, feed = mixed(tmp_path, model)
    records, randomness = Records.of(feed.inputs, np.array([0, 1, 2, 3, 4, 0])), Randomness.seeded(0)
    balance(network, task, feed, records, None, randomness)
    sizes = np.log([2, 2, 1])
    np.testing.assert_allclose(network.head.bias.detach().cpu(), 0.4 * (sizes.mean() - sizes), atol=1e-6)
    shifts = []
    for seed in (1, 2):
        network.head.bias.data.zero_()
        plan = PrivacyPlan(5, 5, 1, 1.0, 1.0, 1e-5, (classes_mechanism(0.1),))
        balance(network, task, feed, records, plan, Randomness.seeded(seed))
        shifts.append(network.head.bias.tolist())
    assert shifts[0] != shifts[1]


def test_counts_that_differ_by_no_more_than_their_noise_shift_nothing():
    assert not prior_shift(np.array([90.0, 100.0, 110.0]), deviation=20).round(9).any()
    assert prior_shift(np.array([900.0, -5.0]), deviation=20) @ [-1, 1] > 2


def test_the_threshold_for_several_labels_has_the_best_micro_f1():
    random = np.random.default_rng(0)
    for centre_of_logits in (-4, -3, -2):
        wanted = random.random((300, 8)) < 0.2
        logits = random.normal(centre_of_logits + 2.5 * wanted)
        shift = threshold_shift(logit_histograms(logits, wanted).sum(axis=0))
        scores = [f1_score(wanted, logits >= threshold, average="micro") for threshold in np.arange(-3, 1.5, 0.5)]
        assert f1_score(wanted, logits + shift >= 0, average="micro") == max(scores)
