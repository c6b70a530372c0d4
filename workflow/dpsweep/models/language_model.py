"""transformers' class for generating, built around weights that are already in memory."""

from typing import Any

import torch
from torch import nn

from dpsweep.models.checkpoints import their_class


def search_options(beams: int) -> dict[str, Any]:
    """Give the arguments of `generate` that seek the likeliest text.

    A phrase that is repeated to the length limit has a high mean probability, and would win a search that goes on. So
    it ends once there is a whole text for each beam, and prefers the longer of those.
    """
    ending = {"early_stopping": True, "length_penalty": 2.0} if beams > 1 else {}
    return {"do_sample": False, "num_beams": beams} | ending


def language_model(loader: str, base: Any, head: nn.Linear) -> Any:
    """It shares the modules of `base`, with any adapters on them, and takes no settings from the pretrained model."""
    with torch.device("meta"):
        model = their_class(loader).from_config(base.config)
    if model.base_model is model:  # T5 holds its two sides itself.
        for name, child in base.named_children():
            setattr(model, name, child)
    else:
        setattr(model, model.base_model_prefix, base)
    model.set_output_embeddings(head)
    for name, unused in model.named_buffers(recurse=False):  # BART's bias, which `fetch` has shown to be zero.
        setattr(model, name, torch.zeros_like(unused, device=head.weight.device))
    model.generation_config = their_class("GenerationConfig")()
    return model.eval()
