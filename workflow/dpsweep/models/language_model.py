"""transformers' class for generating, built around weights that are already in memory."""

from typing import Any

import torch
from torch import nn

from dpsweep.models.checkpoints import their_class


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
