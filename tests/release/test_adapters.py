"""`lora` leaves as an adapter that plain PEFT loads, and an adapter that PEFT saved is a model to start from."""

import peft
import pytest
import torch
import transformers

from dpsweep.errors import UserError
from dpsweep.files import read_json, write_json
from release.test_export import exported
from release.test_loaders import run_card
from support import tiny
from support.families import fetched, save_family
from support.studies import NLI, POS, write_study
from tasks.writers import save_two_sided

IDS = torch.tensor([[5, 9, 7, 30]])


@pytest.mark.parametrize("family, task", [("bert", NLI), ("distilbert", POS), ("gpt2", NLI)])
def test_a_classifiers_adapter_carries_its_head(tmp_path, family, task):
    base = (save_family if family == "gpt2" else tiny.save_model)(tmp_path / "base", family)
    folder, _ = exported(write_study(tmp_path, base, tasks=[task], strategies=["lora"]))
    card = run_card(folder, BASE=str(base))
    torch.testing.assert_close(card["adapted"](input_ids=IDS).logits, card["model"](IDS).logits)
    assert str(tmp_path) not in (folder / "adapter/adapter_config.json").read_text()


def save_adapter(folder, base, loader, task_type, **options):
    config = peft.LoraConfig(task_type=task_type, lora_alpha=32, init_lora_weights=False, **options)
    (model := peft.get_peft_model(loader.from_pretrained(base), config).eval()).save_pretrained(folder)
    return model


@pytest.mark.parametrize("name", ["llama", "qwen3", "flan"])
def test_an_adapter_is_a_model_to_start_from(tmp_path, name):
    two_sided = name == "flan"
    base = (save_two_sided if two_sided else save_family)(tmp_path / "base", name)
    loader = transformers.AutoModelForSeq2SeqLM if two_sided else transformers.AutoModelForCausalLM
    layers = ["q", "wo"] if two_sided else ["q_proj", "up_proj", *["lm_head"] * (name == "llama")]
    task_type = "SEQ_2_SEQ_LM" if two_sided else "CAUSAL_LM"
    theirs = save_adapter(tmp_path / "adapter", base, loader, task_type, target_modules=layers)
    backbone, above = fetched(tmp_path, name=tmp_path / "adapter").encoder()
    given = {"input_ids": IDS} | ({"decoder_input_ids": IDS} if two_sided else {})
    output_layer = above.get("output.weight", backbone.model.get_input_embeddings().weight)
    ours = backbone.model(**given).last_hidden_state @ output_layer.T
    torch.testing.assert_close(ours, theirs(**given).logits, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(ours, loader.from_pretrained(base)(**given).logits, atol=1e-2)


@pytest.mark.parametrize(
    "changes, message",
    [({"base_model_name_or_path": None}, "names no whole model"), ({"target_modules": ["k_proj"]}, "missing adapter")],
)
def test_an_adapter_that_does_not_fit_is_refused(tmp_path, changes, message):
    base = save_family(tmp_path / "base", "llama")
    save_adapter(folder := tmp_path / "adapter", base, transformers.AutoModelForCausalLM, "CAUSAL_LM")
    write_json(folder / "adapter_config.json", read_json(folder / "adapter_config.json") | changes)
    with pytest.raises(UserError, match=message):
        fetched(tmp_path, name=folder)
