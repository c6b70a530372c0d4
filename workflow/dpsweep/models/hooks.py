"""Hooks that lead the layers of any torch model through the tape, and its dropout through the run's randomness.

They sit on the operation that a layer type performs, not on its class. So one hook serves every family's own
RMSNorm, and a subclass of `nn.Embedding` needs none. A weight that no hook takes stays in autograd's graph.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dpsweep.gradients.tape import Tape
from dpsweep.models.dropout import Dropout

# Each returns the operation's result, or None to leave it to torch.
Hook = Callable[..., Tensor | None]
LAYER_TYPES: dict[Callable[..., Any], Hook] = {}


def layer_type(*operations: Callable[..., Any]) -> Callable[[Hook], Hook]:
    def register(hook: Hook) -> Hook:
        LAYER_TYPES.update(dict.fromkeys(operations, hook))
        return hook

    return register


class Hooks(TorchFunctionMode):
    """The hooks serve one pass over `inputs` padded to `length`. Without a `tape`, autograd sees the model as it is.

    `shared` collects the weights that were seen to act on something other than the inputs, such as relative
    positions. It outlives the pass, since in a later batch the sizes may coincide.
    """

    def __init__(self, tape: Tape | None, dropout: Dropout, inputs: int, length: int, shared: set[Tensor]) -> None:
        super().__init__()
        self.tape, self.dropout, self.inputs, self.length, self.shared = tape, dropout, inputs, length, shared
        self.positions = {length}  # The widths of its padded sequences.
        self.shifted: dict[Tensor, tuple[Tensor, float]] = {}
        self._views: dict[int, Tape] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        hook, kwargs = LAYER_TYPES.get(func), kwargs or {}
        result = hook(self, *args, **kwargs) if hook else None
        return func(*args, **kwargs) if result is None else result

    def layer(self, x: Tensor, weights: list[Tensor | None], run: Callable[[Tape, Tensor], Tensor]) -> Tensor | None:
        """Call `run` on the rows of `x`, if each row is known to be one record's."""
        present = [weight for weight in weights if weight is not None]
        if self.tape is None or x.ndim < 2 or not x.numel() or not all(weight.is_leaf for weight in present):
            return None
        trained, rows = [weight for weight in present if weight.requires_grad], x.flatten(0, -2)
        if trained and self.tape.records > 1 and (len(x) % self.inputs or not self.shared.isdisjoint(trained)):
            self.shared.update(trained)
            return None
        output = run(self._over(len(rows)) if trained else Tape(), rows)
        # The model may change the result in place, which autograd forbids for the start of its graph.
        return (output.clone() if output.is_leaf and output.requires_grad else output).view(*x.shape[:-1], -1)

    def dropped(self, x: Tensor, p: float) -> Tensor:
        """Only what is plainly each input's own is dropped. A mask that inputs share would tie their gradients."""
        inputs, length = self.inputs, self.length
        if x.ndim == 3 and x.shape[:2] == (inputs, length):
            return self.dropout.padded_rows(x, p)
        if x.ndim in (3, 4) and x.shape[-2:] == (length, length) and len(x) % inputs == 0:
            return self.dropout.padded_weights(x.reshape(inputs, -1, length, length), p).view_as(x)
        return x

    def _over(self, rows: int) -> Tape:
        assert self.tape is not None
        if rows not in self._views:
            counts = np.full(self.inputs, rows // self.inputs) if self.tape.records > 1 else np.array([rows])
            self._views[rows] = self.tape.over(counts)
        return self._views[rows]


def _is_vector(weight: Any) -> bool:
    return isinstance(weight, nn.Parameter) and weight.ndim == 1 and weight.requires_grad


@layer_type(F.linear)
def _linear(hooks: Hooks, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    return hooks.layer(input, [weight, bias], lambda tape, rows: tape.affine(weight, bias, rows))


@layer_type(torch.addmm)
def _conv1d(hooks: Hooks, bias: Tensor, x: Tensor, weight: Tensor, **scales: Any) -> Tensor | None:
    """GPT-2's Conv1D calls this."""
    if scales or bias.ndim != 1 or not isinstance(weight, nn.Parameter):
        return None
    return hooks.layer(x, [weight, bias], lambda tape, rows: tape.transposed_affine(weight, bias, rows))


@layer_type(F.embedding)
def _embedding(hooks: Hooks, ids: Tensor, weight: Tensor, padding_idx: int | None = None, **rest: Any) -> Tensor | None:
    if not weight.requires_grad or rest.get("max_norm") or rest.get("scale_grad_by_freq"):
        return None
    if ids.ndim == 2 and len(ids) == 1 and ids.shape[1] in hooks.positions:  # The model would broadcast these.
        ids = ids.expand(hooks.inputs, -1)
    return hooks.layer(ids[..., None], [weight], lambda tape, rows: tape.lookup(weight, rows[:, 0], padding_idx))


@layer_type(F.layer_norm)
def _layer_norm(
    hooks: Hooks, x: Tensor, shape: Any, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor | None:
    if weight is None or weight.ndim != 1:
        return None
    return hooks.layer(x, [weight, bias], lambda tape, rows: tape.normalised(weight, bias, rows, eps))


@layer_type(Tensor.mul, torch.mul)
def _scale(hooks: Hooks, left: Any, right: Any) -> Tensor | None:
    """This takes the weight of an RMSNorm, or any other that scales each column."""
    if not (isinstance(left, Tensor) and isinstance(right, Tensor)):
        return None
    factors, x = (left, right) if left.ndim == 1 else (right, left)
    weight, shift = hooks.shifted.get(factors, (factors, 0.0))
    if not _is_vector(weight) or x.shape[-1:] != weight.shape:
        return None
    return hooks.layer(x, [weight], lambda tape, rows: tape.scaled(weight, rows, shift=shift))


@layer_type(Tensor.add)
def _shift(hooks: Hooks, weight: Any, number: Any, **scale: Any) -> Tensor | None:
    """Gemma's RMSNorm scales by 1 + its weight."""
    if scale or not (_is_vector(weight) and isinstance(number, int | float)):
        return None
    shifted = weight + number
    hooks.shifted[shifted] = weight, number
    return shifted


@layer_type(F.rms_norm)
def _rms_norm(hooks: Hooks, x: Tensor, shape: Any, weight: Any = None, eps: float | None = None) -> Tensor | None:
    return _scale(hooks, F.rms_norm(x, shape, None, eps), weight) if _is_vector(weight) else None


@layer_type(Tensor.expand)
def _broadcast(hooks: Hooks, source: Tensor, *sizes: Any, **named: Any) -> Tensor | None:
    """MPNet's relative positions are computed once and then handed to every input."""
    if hooks.tape is None or hooks.tape.records < 2 or not (hooks.shared and source.requires_grad):
        return None
    if source.shape[:1] != (1,) or source.expand(*sizes, **named).shape != (hooks.inputs, *source.shape[1:]):
        return None
    return hooks.tape.broadcast(source, list(hooks.shared), hooks.inputs).clone()


@layer_type(F.dropout)
def _dropout(hooks: Hooks, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return hooks.dropped(x, p) if training and p else x


@layer_type(F.scaled_dot_product_attention)
def _attention(
    hooks: Hooks,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """Attention is written out where torch's kernel would draw the masks of its dropout itself."""
    if not dropout_p or hooks.dropout.left_to_torch:
        return None
    if enable_gqa:
        key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
    scores = query * (scale or query.shape[-1] ** -0.5) @ key.mT
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None:
        hidden = torch.finfo(scores.dtype).min
        scores = scores + attn_mask if attn_mask.is_floating_point() else scores.masked_fill(~attn_mask, hidden)
    return hooks.dropped(scores.softmax(-1), dropout_p) @ value
