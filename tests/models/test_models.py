import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError
from safetensors.torch import load_file, save_file

from dpsweep.errors import UserError
from dpsweep.models.architecture import describe
from dpsweep.models.backbones.packed import Packed
from dpsweep.models.backbones.stock import Stock
from dpsweep.models.checkpoints import load_pretrained
from dpsweep.models.source import look_up
from dpsweep.tasks.tokenizer import Tokenizer
from support.families import fetched, save_family
from support.tiny import save_model


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "roberta", "distilbert", "electra"])
def test_each_family_is_fetched_and_comes_back_after_the_cache_is_emptied(tmp_path, family):
    pretrained = fetched(tmp_path, name=save_model(tmp_path / "model", family))
    shutil.rmtree(tmp_path / "cache")
    saved = load_file(tmp_path / "model" / "model.safetensors")["embeddings.word_embeddings.weight"]
    assert torch.equal(pretrained.encoder()[0].embeddings.words.weight, saved)


@pytest.mark.parametrize("own", [{"is_decoder": True}, {"hidden_act": "swish"}])
def test_a_bert_that_our_own_encoder_does_not_know_runs_through_transformers(tmp_path, own):
    pretrained = fetched(tmp_path, name=save_family(tmp_path / "model", "bert", intermediate_size=8, **own))
    encoder = pretrained.encoder()[0]
    assert isinstance(encoder, Stock) and encoder.causal == ("is_decoder" in own)


@pytest.mark.parametrize(
    "config, cause",
    [
        ({"model_type": "t5", "is_encoder_decoder": True}, "no vocabulary, width or number of layers"),
        ({"model_type": "vit", "hidden_size": 8, "num_hidden_layers": 2}, "gives no vocabulary"),
    ],
)
def test_what_is_no_encoder_or_decoder_of_text_is_refused(config, cause):
    with pytest.raises(UserError, match=rf"'some/model'.*{cause}.*Choose"):
        describe(config, "some/model")


def test_inputs_stay_below_the_length_from_which_positions_depend_on_the_batch():
    sizes = {"model_type": "phi3", "vocab_size": 9, "hidden_size": 8, "num_hidden_layers": 1}
    lengths = {"max_position_embeddings": 131072, "original_max_position_embeddings": 4096}
    assert describe(sizes | lengths, "phi").max_length == 4096


def test_a_family_that_needs_its_own_code_is_refused(tmp_path):
    file = save_family(tmp_path / "model", "llama") / "config.json"
    file.write_text(file.read_text().replace('"llama"', '"homemade"'))
    with pytest.raises(UserError, match="does not know 'homemade'"):
        fetched(tmp_path, name=file.parent)


@pytest.mark.parametrize("family", ["modernbert", "gpt2"])
def test_only_the_lowest_layers_are_kept(tmp_path, family):
    encoder = fetched(tmp_path, name=save_family(tmp_path / "model", family), layers=2).encoder()[0]
    assert {encoder.layer_of(name) for name, _ in encoder.named_parameters()} == {0, 1, 2}


def test_a_model_whose_output_we_do_not_reproduce_is_refused(model):
    config = json.loads((model / "config.json").read_text())
    with pytest.raises(UserError, match="does not reproduce"):
        Packed.fetch(str(model), None, describe(config | {"layer_norm_eps": 0.1}, "tiny"), 2)


def test_a_checkpoint_with_missing_weights_is_refused_rather_than_filled_at_random(tmp_path, model):
    copy = shutil.copytree(model, tmp_path / "model")
    weights = {name: value.clone() for name, value in load_file(copy / "model.safetensors").items()}
    save_file({name: value for name, value in weights.items() if "layer.1" not in name}, copy / "model.safetensors")
    with pytest.raises(UserError, match="lacks 16 weights"):
        fetched(tmp_path, name=copy)


def test_a_folder_without_a_tokenizer_is_refused(tmp_path, model):
    copy = shutil.copytree(model, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(UserError, match="tokenizer"):
        fetched(tmp_path, name=copy)


def test_words_find_their_vectors(tmp_path):
    (tmp_path / "vectors.txt").write_text("cat 1 2\ndog 3 6\n")
    pretrained = fetched(tmp_path, name="bilstm", vectors=tmp_path / "vectors.txt")
    ids = Tokenizer(pretrained.folder).subwords(["Dog bird cat"])[0].ids
    table = pretrained.encoder()[0].embeddings.words.weight.detach().numpy()
    np.testing.assert_array_equal(table[ids], [[3, 6], [2, 4], [1, 2]])


@pytest.mark.parametrize(
    "refusal, status, advice",
    [(GatedRepoError, 401, "gated: accept its terms"), (HfHubHTTPError, 403, "private"), (HfHubHTTPError, 500, None)],
)
def test_a_gated_or_private_model_is_told_to_log_in(monkeypatch, model, refusal, status, advice):
    error = refusal("no", response=Mock(status_code=status, headers={}))
    wrapped = OSError("transformers' own words")
    wrapped.__cause__ = error
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=error))
    monkeypatch.setattr("transformers.AutoModel.from_pretrained", Mock(side_effect=wrapped))
    for load in (lambda: look_up("some/model", None), lambda: load_pretrained("AutoModel", str(model), None)):
        with pytest.raises(UserError, match=f"{advice}.*hf auth login" if advice else "the network"):
            load()
