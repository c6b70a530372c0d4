"""The layers that transformers' task models have above their last hidden state, and how ours are put there."""

from typing import Any

from torch import nn

from dpsweep.models.backbones.base import Weights


def head_layers(task_model: Any) -> dict[str, nn.Module]:
    """List the layers with weights that one of transformers' task models has above its last hidden state, in order."""
    base = f"{task_model.base_model_prefix}."
    return {
        name: module
        for name, module in task_model.named_modules()
        if list(module.parameters(recurse=False)) and (not name.startswith(base) or name.startswith(f"{base}pooler"))
    }


def _pass_through(dense: nn.Linear, norm: nn.LayerNorm, base: Any) -> None:
    """ModernBERT's head has a dense layer and a norm. One undoes the base's last norm, and the other redoes it."""
    last = base.final_norm
    dense.weight.copy_(last.weight.reciprocal().diag())
    norm.weight.copy_(last.weight)
    if dense.bias is not None:
        dense.bias.zero_()
    if norm.bias is not None and last.bias is not None:
        norm.bias.copy_(last.bias)


def set_head(theirs: Any, weights: Weights) -> bool:
    """Copy our head into theirs, and say whether it fits."""
    *before, last = head_layers(theirs).values()
    kinds, layers = [type(layer) for layer in before], {"head": last}
    if kinds == [nn.Linear] and "pooler.weight" in weights:
        layers["pooler"] = before[0]
    elif kinds == [nn.Linear, nn.LayerNorm] and hasattr(theirs.base_model, "final_norm"):
        _pass_through(*before, theirs.base_model)  # type: ignore[arg-type, call-arg]
    elif before:
        return False
    for ours, layer in layers.items():
        for kind, weight in layer.named_parameters():
            if weight.shape != weights[f"{ours}.{kind}"].shape:
                return False
            weight.copy_(weights[f"{ours}.{kind}"])
    return True
