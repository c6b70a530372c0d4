"""Whatever loads an export gives the answers of `predict`, or fails. The card's own snippets are run."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from dpsweep.exports.stored import load_model
from dpsweep.files import read_json, write_json
from release.test_export import exported
from support import tiny
from support.families import save_family
from support.studies import NLI, write_study
from tasks.writers import TWO_SIDED, exported_writer, save_assistant, save_two_sided

TEXTS = ["A text to label.", "no", "[SEP] is only text, and so is <end> here"]
ROTARY = {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 7.0}}
MEAN = tiny.RECIPE | {"centring": 0.1}
IN_TRANSFORMERS_4 = """
import json, sys, transformers
assert transformers.__version__.startswith("4.")
answers = transformers.pipeline("text-classification", sys.argv[1])(sys.argv[2:], batch_size=3, truncation=True)
print(json.dumps(answers))
"""


WRITING_IN_TRANSFORMERS_4 = """
import json, sys, transformers
assert transformers.__version__.startswith("4.")
names = {"FOLDER": sys.argv[1]}
exec(sys.argv[2], names)
print(json.dumps(names["text"]))
"""
PROMPTS = ["A prompt.", "no", "Say <end> and <stop>, then go on", "Why is that?"]


def run_card(folder, **names):
    """Run the card's snippets one after another, and give the names that they set."""
    names["FOLDER"] = str(folder)
    for snippet in re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL):
        exec(snippet, names)
    return names


def classifier(tmp_path, base, **training):
    folder, _ = exported(write_study(tmp_path, base, tasks=[NLI], strategies=["head"], training=training))
    return folder, load_model(folder).label(pd.DataFrame({"text": TEXTS, "text_pair": None}))


def assert_same(answers, ours, atol=1e-5):
    assert [answer["label"] for answer in answers] == ours["prediction"].tolist()
    np.testing.assert_allclose([answer["score"] for answer in answers], ours["confidence"], atol=atol)


def assert_same_in_transformers_4(folder, ours, atol=1e-5):
    """`DPSWEEP_TRANSFORMERS_4` names a folder in which transformers 4.57 is installed."""
    assert read_json(folder / "tokenizer_config.json")["tokenizer_class"] == "PreTrainedTokenizerFast"
    if older := os.environ.get("DPSWEEP_TRANSFORMERS_4"):
        command = [sys.executable, "-c", IN_TRANSFORMERS_4, folder, *TEXTS]
        assert_same(json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": older})), ours, atol)


def encoder_with_uneven_norms(folder, family):
    """As in a trained model, and unlike in a fresh one, its means do not sum to zero."""
    model = tiny.hub_model(family, layers=1, positions=130, size=64)
    with torch.no_grad():
        for norm in (module for module in model.modules() if isinstance(module, torch.nn.LayerNorm)):
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_(0, 0.02)
    model.save_pretrained(folder)
    tiny.letter_tokenizer().save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "distilbert", "electra"])
def test_the_pipeline_and_the_card_give_the_answers_of_the_default_recipe(tmp_path, family):
    folder, ours = classifier(tmp_path, encoder_with_uneven_norms(tmp_path / "base", family), **MEAN)
    assert_same(transformers.pipeline("text-classification", folder)(TEXTS, batch_size=3), ours, 1e-3)
    card = run_card(folder)
    assert_same(card["answers"], ours[:1], 1e-3)
    probabilities = torch.tensor(card["logits"][0]).softmax(0)
    assert_same([{"label": card["labels"][int(probabilities.argmax())], "score": probabilities.max()}], ours[:1])
    assert_same_in_transformers_4(folder, ours, 1e-3)


@pytest.mark.parametrize("family, training", [("llama", MEAN), ("xlm-roberta", {"pooling": "mean"})])
def test_the_pipeline_refuses_a_head_that_it_cannot_hold(tmp_path, family, training):
    folder, ours = classifier(tmp_path, save_family(tmp_path / "base", family, intermediate_size=8), **training)
    with pytest.raises(RuntimeError, match="mismatch"):
        transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    assert read_json(folder / "dpsweep/model.json")["class"] == "AutoModel"
    with pytest.raises(KeyError, match="logits"):  # It falls back on the base model.
        transformers.pipeline("text-classification", folder)(TEXTS)
    probabilities = torch.tensor(run_card(folder)["logits"][0]).softmax(0)
    assert float(probabilities.max()) == pytest.approx(ours["confidence"][0], abs=1e-5)


@pytest.mark.parametrize("family, sides", [("qwen3", ["left", "right"]), ("gpt2", ["right"])])
def test_a_decoders_classifier_is_right_in_padded_batches(tmp_path, family, sides):
    """As with Qwen, the tokenizer pads on the left, and not with the token that ends a text."""
    base = save_family(tmp_path / "base", family, pad_token_id=None, **ROTARY if family == "qwen3" else {})
    own = {"pad_token": "Ā", "padding_side": "left", "extra_special_tokens": ["ā"]}
    write_json(base / "tokenizer_config.json", read_json(base / "tokenizer_config.json") | own)
    folder, ours = classifier(tmp_path, base)
    classify = transformers.pipeline("text-classification", folder)
    assert_same(classify(TEXTS, batch_size=3), ours)
    for classify.tokenizer.padding_side in sides:
        assert_same(classify(TEXTS, batch_size=3), ours)
    assert ("on either side" if "left" in sides else "on the right only") in (folder / "README.md").read_text()
    assert read_json(folder / "config.json").get("rope_theta") == (7.0 if family == "qwen3" else None)
    assert_same_in_transformers_4(folder, ours)


def test_rotary_positions_by_kind_of_layer_are_right_in_transformers_4(tmp_path):
    rates = {"full_attention": 7.0, "sliding_attention": 3.0}
    rotary = {layer: {"rope_type": "default", "rope_theta": theta} for layer, theta in rates.items()}
    folder, ours = classifier(tmp_path, save_family(tmp_path / "base", "modernbert", rope_parameters=rotary))
    config = read_json(folder / "config.json")
    assert (config["global_rope_theta"], config["local_rope_theta"]) == (7.0, 3.0)
    assert_same_in_transformers_4(folder, ours)


@pytest.mark.parametrize(
    "name, strategy, beams",
    [("gpt2", "lora", 3), ("chat", "lora", 1), ("t5", "full", 1), ("flan", "lora", 3), ("bart", "lora", 3)],
)
def test_the_card_the_adapter_and_a_padded_batch_write_what_predict_does(tmp_path, name, strategy, beams):
    save = save_two_sided if name in TWO_SIDED else save_family
    base = save_assistant(tmp_path / "base") if name == "chat" else save(tmp_path / "base", name)
    rows = [{"prompt": prompt, "completion": "So it is."} for prompt in PROMPTS]
    folder, run = exported_writer(tmp_path, base, rows, strategy, beams=beams)
    ours = load_model(folder).label(pd.DataFrame(rows))["prediction"].tolist()
    assert any(ours) and pd.read_parquet(run / "evaluate/predictions.parquet")["prediction"].tolist() == ours

    card = run_card(folder, BASE=str(base))
    snippets = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    assert ("adapted" in card) == (strategy == "lora")
    for model in filter(None, (card["model"], card.get("adapted"))):
        given = []
        for prompt, text in zip(PROMPTS, ours, strict=True):
            exec(snippets[1].replace(repr(PROMPTS[0]), repr(prompt)), names := card | {"model": model})
            assert names["text"] == text
            given.append(names["given"])
    batch = card["tokenizer"].pad({"input_ids": given}, return_tensors="pt")
    begun = {"decoder_input_ids": torch.tensor([[0, 258]] * len(given))} if name == "bart" else {}
    written = card["model"].generate(**batch, **begun)[:, 0 if name in TWO_SIDED else batch["input_ids"].shape[1] :]
    assert [text.strip() for text in card["tokenizer"].batch_decode(written, skip_special_tokens=True)] == ours

    if older := os.environ.get("DPSWEEP_TRANSFORMERS_4"):
        command = [sys.executable, "-c", WRITING_IN_TRANSFORMERS_4, folder, "\n".join(snippets[:2])]
        assert json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": older})) == ours[0]
