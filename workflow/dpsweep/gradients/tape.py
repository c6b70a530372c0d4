"""Runs layers so that one backward pass yields the terms of each trainable parameter, and no weight gradients."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dpsweep.errors import UserError
from dpsweep.gradients.matmul import linear, narrowed
from dpsweep.gradients.segments import Segments
from dpsweep.gradients.terms import Explicit, Lookup, OnFixed, Outer, SideBySide, Term, wide


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch TF32 off, in matrix products and in cuDNN's LSTM."""
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before


class CannotClip(UserError):
    def __init__(self, names: Sequence[str], reason: str) -> None:
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        super().__init__(
            f"Cannot clip {names[0]}{more}: {reason}. Choose a strategy that freezes it, or another model."
        )


class Tape:
    """`tokens` and `inputs` say which token rows, and which one-per-input rows, make up each record.

    A tape without them, or one used under `torch.no_grad()`, only computes.
    """

    def __init__(self, tokens: Segments | None = None, inputs: Segments | None = None) -> None:
        self._tokens, self._inputs = tokens, inputs
        self._used: set[Tensor] = set()
        self._followed: list[Tensor] = []
        self._roots: list[Tensor] = []
        # Hooks share this list instead of the tape itself, so the graph is in no reference cycle.
        self._receivers: list[Callable[[Term], None]] = []

    @property
    def records(self) -> int:
        """0 for a tape that only computes."""
        return self._tokens.count if self._tokens and torch.is_grad_enabled() else 0

    def over(self, rows: np.ndarray) -> "Tape":
        """The same tape, for a layer in which each input has so many `rows` in place of its tokens."""
        view = copy.copy(self)
        if (tokens := self._tokens) is not None:
            lengths = np.add.reduceat(rows, self._inputs.bounds[:-1] if self._inputs and tokens.count > 1 else [0])
            view._tokens = tokens.remembered(lengths.tobytes(), lambda: Segments(lengths, tokens.device))
        return view

    def linear(self, layer: nn.Linear, x: Tensor, per_input: bool = False, fixed: bool = False) -> Tensor:
        return self.affine(layer.weight, layer.bias, x, per_input, fixed)

    def affine(
        self, weight: Tensor, bias: Tensor | None, x: Tensor, per_input: bool = False, fixed: bool = False
    ) -> Tensor:
        """`fixed` promises that this layer gets the same `x` whenever these records come again."""
        x = narrowed(x)
        output = linear(x, weight, bias)
        self.note_affine(weight, bias, x, output, per_input, fixed)
        return output

    def side_by_side(self, layers: Sequence[nn.Linear], x: Tensor) -> Tensor:
        """The outputs of layers of one size on one input, from one product. They are trained or frozen alike."""
        weights, biases, rows = [layer.weight for layer in layers], [layer.bias for layer in layers], self._tokens
        x = narrowed(x)
        output = linear(x, *(torch.cat([weight.detach() for weight in part]) for part in (weights, biases)))
        if rows is not None:

            def bias_terms(gradient: Tensor) -> Iterator[Term]:
                return map(Explicit, biases, rows.sum(wide(gradient)).chunk(len(biases), 1))

            self._watch_all(weights, output, lambda gradient: [SideBySide(weights[0], x, gradient, rows, weights)])
            self._watch_all(biases, output, bias_terms)
        return output

    def note_affine(
        self,
        weight: Tensor,
        bias: Tensor | None,
        x: Tensor,
        output: Tensor,
        per_input: bool = False,
        fixed: bool = False,
    ) -> None:
        """Declare that `x @ weight.T + bias` has the same gradient as `output`."""
        rows = self._inputs if per_input else self._tokens
        if rows is not None:
            self._watch(weight, output, lambda gradient: (OnFixed if fixed else Outer)(weight, x, gradient, rows))
            self._watch_bias(bias, output, rows)

    def transposed_affine(self, weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
        """`x @ weight + bias`. In the weight's gradient, the layer's input and its output's gradient change places."""
        x = narrowed(x)
        output, rows = linear(x, weight.T, bias), self._tokens
        if rows is not None:
            self._watch(weight, output, lambda gradient: Outer(weight, gradient, x, rows))
            self._watch_bias(bias, output, rows)
        return output

    def scaled(self, factors: Tensor, x: Tensor, per_input: bool = False, shift: float = 0.0) -> Tensor:
        """`x` times `factors + shift`: one for all columns, or one for each."""
        x, rows = wide(x), self._inputs if per_input else self._tokens
        output = x * (factors.detach() + shift if shift else factors.detach())
        if rows is not None:

            def term(gradient: Tensor) -> Term:
                return Explicit(factors, rows.sum((gradient * x).sum_to_size(len(x), len(factors))))

            self._watch(factors, output, term)
        return output

    def layer_norm(self, layer: nn.LayerNorm, x: Tensor) -> Tensor:
        return self.normalised(layer.weight, layer.bias, x, layer.eps)

    def normalised(self, weight: Tensor, bias: Tensor | None, x: Tensor, eps: float) -> Tensor:
        x, rows = wide(x), self._tokens
        output = F.layer_norm(x, weight.shape, weight.detach(), None if bias is None else bias.detach(), eps)
        if rows is not None:

            def weight_term(gradient: Tensor) -> Term:
                return Explicit(weight, rows.sum(F.layer_norm(x, weight.shape, eps=eps).mul_(gradient)))

            self._watch(weight, output, weight_term)
            self._watch_bias(bias, output, rows)
        return output

    def embedding(self, layer: nn.Embedding, ids: Tensor) -> Tensor:
        return self.lookup(layer.weight, ids, layer.padding_idx)

    def lookup(self, weight: Tensor, ids: Tensor, padding: int | None) -> Tensor:
        output, rows = F.embedding(ids, weight.detach()), self._tokens
        if rows is not None:

            def term(gradient: Tensor) -> Term:
                # Autograd gives the padding row no gradient, even where real text uses its id.
                kept = gradient if padding is None else gradient * (ids != padding)[:, None]
                return Lookup(weight, ids, kept, rows)

            self._watch(weight, output, term)
        return output

    def broadcast(self, shared: Tensor, weights: Sequence[Tensor], inputs: int) -> Tensor:
        """A copy for each input of `shared`, [1, ...], which was computed from small `weights` and from no input."""
        output, rows = shared.detach().expand(inputs, *shared.shape[1:]), self._inputs
        assert rows is not None

        def term(weight: Tensor, gradient: Tensor) -> Term:
            records = rows.sum(wide(gradient).flatten(1)).view(-1, *shared.shape).to(shared.dtype)
            parts = [
                torch.autograd.grad(shared, weight, one, retain_graph=True, materialize_grads=True) for one in records
            ]
            return Explicit(weight, torch.stack([part.flatten() for (part,) in parts]))

        for weight in weights:
            self._watch(weight, output, lambda gradient, weight=weight: term(weight, gradient))  # type: ignore[misc]
        return output

    def follow(self, parameters: Iterable[Tensor]) -> None:
        """Declare that whatever else is done with `parameters` is in autograd's graph."""
        self._followed.extend(parameter for parameter in parameters if parameter.requires_grad)

    def _watch_bias(self, bias: Tensor | None, output: Tensor, rows: Segments) -> None:
        if bias is not None:
            self._watch(bias, output, lambda gradient: Explicit(bias, rows.sum(wide(gradient))))

    def _watch(self, parameter: Tensor, output: Tensor, term: Callable[[Tensor], Term]) -> None:
        self._watch_all([parameter], output, lambda gradient: [term(gradient)])

    def _watch_all(
        self, parameters: Sequence[Tensor], output: Tensor, terms: Callable[[Tensor], Iterable[Term]]
    ) -> None:
        if not (torch.is_grad_enabled() and all(parameter.requires_grad for parameter in parameters)):
            return
        self._used.update(parameters)
        if not output.requires_grad:
            self._roots.append(output.requires_grad_())
        receivers = self._receivers

        def hand_on(gradient: Tensor) -> None:
            for term in terms(gradient):
                receivers[0](term)

        output.register_hook(hand_on)

    def backward(self, loss: Tensor, trainable: Mapping[str, Tensor], receive: Callable[[Term], None]) -> None:
        """Pass a term to `receive` for each use of a trainable parameter, as soon as it is known.

        What autograd finds beside the tape's layers is the gradient of the whole batch, so that must be one record.
        """
        known = self._used.union(self._followed)
        if unknown := [name for name, parameter in trainable.items() if parameter not in known]:
            raise CannotClip(unknown, "no layer that dpsweep knows uses it")
        self._receivers.append(receive)
        try:
            found = torch.autograd.grad(loss, [*self._followed, *self._roots], allow_unused=True)
        finally:
            self._receivers.clear()
            self._roots.clear()
        pairs = zip(self._followed, found, strict=False)
        whole = {parameter: gradient for parameter, gradient in pairs if gradient is not None}
        if whole and self.records > 1:
            names = [name for name, parameter in trainable.items() if parameter in whole]
            raise CannotClip(names, "its gradient is not known record by record")
        for parameter, gradient in whole.items():
            receive(Explicit(parameter, wide(gradient).reshape(1, -1)))
