"""Runs layers so that one backward pass yields a term per trainable parameter, and no weight gradients."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dpsweep.errors import UserError
from dpsweep.gradients.matmul import linear
from dpsweep.gradients.segments import Segments
from dpsweep.gradients.terms import Explicit, Lookup, Outer, Term, wide


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch TF32 off, for norms and sums."""
    before = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before


class Tape:
    """`tokens` and `inputs` say which token rows, and which one-per-input rows, make up each record.

    A tape without them, or one used under `torch.no_grad()`, only computes.
    """

    def __init__(self, tokens: Segments | None = None, inputs: Segments | None = None) -> None:
        self._tokens, self._inputs = tokens, inputs
        self._used: list[Tensor] = []
        self._roots: list[Tensor] = []
        # Hooks share this list instead of the tape itself, so the graph is in no reference cycle.
        self._receivers: list[Callable[[Term], None]] = []

    def linear(self, layer: nn.Linear, x: Tensor, per_input: bool = False) -> Tensor:
        return self.affine(layer.weight, layer.bias, x, per_input)

    def affine(self, weight: Tensor, bias: Tensor | None, x: Tensor, per_input: bool = False) -> Tensor:
        output = linear(x, weight, bias)
        self.note_affine(weight, bias, x, output, per_input)
        return output

    def note_affine(
        self, weight: Tensor, bias: Tensor | None, x: Tensor, output: Tensor, per_input: bool = False
    ) -> None:
        """Declare that `x @ weight.T + bias` has the same gradient as `output`."""
        rows = self._inputs if per_input else self._tokens
        if rows is not None:
            self._watch(weight, output, lambda gradient: Outer(weight, x, gradient, rows))
            if bias is not None:
                self._watch(bias, output, lambda gradient: Explicit(bias, rows.sum(wide(gradient))))

    def scaled(self, factor: Tensor, x: Tensor, per_input: bool = False) -> Tensor:
        """`x` times a weight of one element."""
        x, rows = wide(x), self._inputs if per_input else self._tokens
        output = x * factor.detach()
        if rows is not None:
            self._watch(factor, output, lambda gradient: Explicit(factor, rows.sum((gradient * x).sum(1, True))))
        return output

    def layer_norm(self, layer: nn.LayerNorm, x: Tensor) -> Tensor:
        shape, weight, bias, rows = layer.normalized_shape, layer.weight, layer.bias, self._tokens
        x = wide(x)
        output = F.layer_norm(x, shape, weight.detach(), bias.detach(), layer.eps)
        if rows is not None:

            def weight_term(gradient: Tensor) -> Term:
                return Explicit(weight, rows.sum(F.layer_norm(x, shape, eps=layer.eps).mul_(gradient)))

            self._watch(weight, output, weight_term)
            self._watch(bias, output, lambda gradient: Explicit(bias, rows.sum(wide(gradient))))
        return output

    def embedding(self, layer: nn.Embedding, ids: Tensor) -> Tensor:
        weight, padding, rows = layer.weight, layer.padding_idx, self._tokens
        output = F.embedding(ids, weight.detach())
        if rows is not None:

            def term(gradient: Tensor) -> Term:
                # Autograd gives the padding row no gradient, even where real text uses its id.
                kept = gradient if padding is None else gradient * (ids != padding)[:, None]
                return Lookup(weight, ids, kept, rows)

            self._watch(weight, output, term)
        return output

    def _watch(self, parameter: Tensor, output: Tensor, term: Callable[[Tensor], Term]) -> None:
        if not (parameter.requires_grad and torch.is_grad_enabled()):
            return
        self._used.append(parameter)
        if not output.requires_grad:
            self._roots.append(output.requires_grad_())
        receivers = self._receivers
        output.register_hook(lambda gradient: receivers[0](term(gradient)))

    def backward(self, loss: Tensor, trainable: Mapping[str, Tensor], receive: Callable[[Term], None]) -> None:
        """Pass each trainable parameter's term to `receive`, as soon as it is known."""
        self._refuse_unless_used_once(trainable)
        self._receivers.append(receive)
        try:
            loss.backward(inputs=self._roots)
        finally:
            self._receivers.clear()
            self._roots.clear()

    def _refuse_unless_used_once(self, trainable: Mapping[str, Tensor]) -> None:
        used = sorted(map(id, self._used))
        if used == sorted(map(id, trainable.values())):
            return
        wrong = [name for name, parameter in trainable.items() if used.count(id(parameter)) != 1]
        raise UserError(
            f"Cannot clip {', '.join(wrong) or 'an undeclared weight'}: each trainable weight must be used exactly "
            "once, by a linear, layer-norm, embedding or LSTM layer. Freeze it or choose another model."
        )
