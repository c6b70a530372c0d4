"""Tiny random models that generate, and studies on them."""

import json

import torch
import transformers
from tokenizers import processors

from dpsweep.cli.release import export_run
from support.families import save_family
from support.studies import run_here, write_study

TEMPLATE = (
    "{% if tools %}<go>tools\n{{ tools | tojson }}<stop>\n{% endif %}"
    "{% for turn in messages %}<go>{{ turn.role }}\n{{ turn.content }}"
    "{% for call in turn.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}<stop>\n{% endfor %}"
    "{% if add_generation_prompt %}<go>assistant\n{% endif %}"
)
_T5 = {"d_kv": 8, "d_ff": 24, "num_layers": 3, "num_decoder_layers": 2, "num_heads": 2, "decoder_start_token_id": 257}
TWO_SIDED = {
    "t5": ("t5", _T5),
    "flan": ("t5", _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "bart": (
        "bart",
        {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in (("layers", 2), ("ffn_dim", 24))}
        | {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "max_position_embeddings": 130}
        | {"decoder_start_token_id": 0, "bos_token_id": 258, "scale_embedding": True, "encoder_layerdrop": 0.5},
    ),
}


def save_assistant(folder, template=TEMPLATE, family="llama"):
    """As with Gemma, its turns end in another token than its texts."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(save_family(folder, family, vocab_size=259))
    tokenizer.add_special_tokens({"additional_special_tokens": ["<go>", "<stop>"]})
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return folder


def save_two_sided(folder, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(save_family(folder.with_name("bytes"), "gpt2"))
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A <end>" if name == "bart" else "$A <end>", special_tokens=[("<s>", 258), ("<end>", 0)]
    )
    family, own = TWO_SIDED[name]
    config = transformers.AutoConfig.for_model(
        family, vocab_size=259, d_model=16, pad_token_id=257, eos_token_id=0, **own
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if name == "flan":
        model.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(model.lm_head.weight))
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    model.config.tie_word_embeddings = name != "flan"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def write_rows(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def exported_writer(folder, model, rows, strategy="lora", **training):
    """Train on `rows`, which are also the test rows. Give the export and the run."""
    data = dict.fromkeys(("train", "validation", "test"), str(write_rows(folder / "rows.jsonl", rows)))
    training = {"max_length": 128, "max_new_tokens": 18, "batch_size": 4} | training
    task = {"name": "rows", "kind": "generation", "data": data}
    study = write_study(folder, model, tasks=[task], strategies=[strategy], training=training)
    (run,) = run_here(study, skip=("select", "score", "tabulate", "plot", "report"))[0].glob("runs/*")
    export_run(str(run), folder / "export", allow_unprotected=True)
    return folder / "export", run
