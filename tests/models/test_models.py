import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from dpsweep.errors import UserError
from dpsweep.models import convert
from dpsweep.models.architecture import describe
from dpsweep.models.fetch import fetch_model
from dpsweep.models.source import ModelSource
from dpsweep.models.store import Pretrained
from dpsweep.tasks.tokenizer import Tokenizer
from support.tiny import save_model


def fetched(folder, **source):
    source = ModelSource(data_dir=folder, **{key: str(value) for key, value in source.items()})
    (folder / "out").mkdir()
    fetch_model(source=source, cache_dir=folder / "cache", out=folder / "out")
    return Pretrained(folder / "out", source, folder / "cache")


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "roberta", "distilbert", "electra"])
def test_each_family_is_fetched_and_comes_back_after_the_cache_is_emptied(tmp_path, family):
    pretrained = fetched(tmp_path, name=save_model(tmp_path / "model", family))
    shutil.rmtree(tmp_path / "cache")
    saved = load_file(tmp_path / "model" / "model.safetensors")["embeddings.word_embeddings.weight"]
    assert torch.equal(pretrained.encoder()[0].embeddings.words.weight, saved)


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "albert"},
        {"model_type": "gpt2"},
        {"model_type": "bert", "position_embedding_type": "relative_key"},
        {"model_type": "bert", "is_decoder": True},
        {"model_type": "bert", "hidden_act": "swish"},
    ],
)
def test_other_architectures_are_refused(config):
    with pytest.raises(UserError, match=r"'some/model'.*Choose"):
        describe(config, "some/model")


def test_a_model_whose_output_we_do_not_reproduce_is_refused(model):
    config = json.loads((model / "config.json").read_text())
    with pytest.raises(UserError, match="does not reproduce"):
        convert.pretrained_weights(str(model), None, describe(config | {"layer_norm_eps": 0.1}, "tiny"))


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
