"""A parameter's gradient for each record, kept in factored form.

A linear layer's gradient for one record is G = sum_t g_t a_t^T over its tokens, where a is the layer's input and
g the gradient at its output. So <G, G'> = sum_{t,s} (a_t . a'_s)(g_t . g'_s), and the weighted sum of all records'
gradients is one matrix product (Bu et al. 2023, "Differentially private optimization on large model at small cost").
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from dpsweep.gradients.matmul import add_product, on_amx, product, suits_amx
from dpsweep.gradients.segments import Segments, has_kernels, slack

LONGEST_SUM = 2**16
_PAIRS_IN_A_KERNEL = 4  # It does so many products of tokens in the time of one product that forms a gradient.
_MOST_PRODUCTS_OF_A_ROW = 128  # More would take much memory to keep.
_BF16_ROUNDING = 2.0**-8  # The most that it changes a number by, relative to that number.


def long_norm(flat: Tensor) -> Tensor:
    """In float64, block by block: one float32 sum over 10^8 squares loses whole percents."""
    whole = len(flat) // LONGEST_SUM * LONGEST_SUM
    blocks = torch.linalg.vector_norm(flat[:whole].view(-1, LONGEST_SUM), dim=1)
    return torch.linalg.vector_norm(torch.cat([blocks, torch.linalg.vector_norm(flat[whole:])[None]]).double())


def wide(values: Tensor) -> Tensor:
    """At least float32: products in bf16 can underestimate a norm by several percent."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


class SharedWork:
    """Remembers the token products of the last input, which the two adapters or directions on it have in common."""

    def __init__(self) -> None:
        self._inputs: Tensor | None = None
        self._products: list[Tensor] = []

    def of(self, inputs: Tensor, compute: Callable[[], list[Tensor]]) -> list[Tensor]:
        if self._inputs is not inputs:
            self._inputs, self._products = inputs, compute()
        return self._products


@dataclass
class Term(ABC):
    parameter: Tensor

    @abstractmethod
    def squared_norms(self) -> Tensor:
        """[records]"""

    def rounding_bounds(self) -> Tensor | None:
        """[records]: the longest that `add_to`'s error can be, for each unit of a factor, if it rounds to bf16."""
        return None

    @abstractmethod
    def products(self, other: Self, shared: SharedWork) -> Tensor:
        """[records, other's records]: inner products of their gradients."""

    @abstractmethod
    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        """Add every record's gradient to `total`, each times its factor."""

    def add_into(self, total_of: Callable[[Tensor], Tensor], factors: Tensor | None = None) -> None:
        """The same, where `total_of` gives each parameter's total."""
        self.add_to(total_of(self.parameter), factors)

    @abstractmethod
    def finite(self) -> Self:
        """A copy with zeros for what is not finite, which a factor of zero would keep."""


@dataclass
class Explicit(Term):
    """One flat gradient per record: of a small weight such as a bias, or of any weight in a pass over one record."""

    gradients: Tensor

    def squared_norms(self) -> Tensor:
        if self.gradients.shape[1] > LONGEST_SUM:
            return torch.stack([long_norm(row) for row in self.gradients]).square().to(self.gradients.dtype)
        return torch.linalg.vecdot(self.gradients, self.gradients)

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        return self.gradients @ other.gradients.T

    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        total += (self.gradients.sum(0) if factors is None else factors @ self.gradients).view_as(total)

    def finite(self) -> Self:
        return replace(self, gradients=self.gradients.nan_to_num(0.0, 0.0, 0.0))


@dataclass
class _Joined(Explicit):
    """Those of several `parameters`, end to end."""

    parameters: Sequence[Tensor]

    def add_into(self, total_of: Callable[[Tensor], Tensor], factors: Tensor | None = None) -> None:
        summed = self.gradients.sum(0) if factors is None else factors @ self.gradients
        totals = [total_of(parameter).view(-1) for parameter in self.parameters]
        torch._foreach_add_(totals, summed.split([len(total) for total in totals]))


def with_small_ones_joined(terms: Sequence[Term]) -> list[Term]:
    """Biases and norms are many, and each would take several calls."""
    lots: list[list[Explicit]] = []
    others, room = list[Term](), 0
    for term in terms:
        if not isinstance(term, Explicit) or (size := term.gradients.shape[1]) > LONGEST_SUM:
            others.append(term)
            continue
        if size > room:
            lots.append([])
            room = LONGEST_SUM
        lots[-1].append(term)
        room -= size
    for lot in lots:
        gradients = torch.cat([term.gradients for term in lot], 1)
        others.append(_Joined(lot[0].parameter, gradients, [term.parameter for term in lot]))
    return others


def _squared_lengths(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(wide(rows), dim=1).square_()


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0]


@dataclass
class Factored(Term):
    inputs: Tensor
    gradients: Tensor
    records: Segments

    def _block_sums(self, other: Self, input_products: Tensor) -> Tensor:
        pairs = product(wide(self.gradients), wide(other.gradients)).mul_(input_products)
        return other.records.sum(self.records.sum(pairs).T).T

    def finite(self) -> Self:
        inputs, gradients = (side.nan_to_num(0.0, 0.0, 0.0) for side in (self.inputs, self.gradients))
        return replace(self, inputs=inputs, gradients=gradients)


@dataclass
class Outer(Factored):
    """The weight of a linear layer."""

    @property
    def _stays_bf16(self) -> bool:
        return suits_amx(self.gradients, self.inputs)

    def rounding_bounds(self) -> Tensor | None:
        """Rounding one side of g a^T moves it by at most u |g| |a|, and a record's tokens add up at worst."""
        if not self._stays_bf16:
            return None
        lengths = (_squared_lengths(self.gradients) * _squared_lengths(self.inputs)).sqrt_()
        return self.records.sum(lengths[:, None])[:, 0] * _BF16_ROUNDING

    def squared_norms(self) -> Tensor:
        with on_amx() if self._stays_bf16 else nullcontext():
            return self._squared_norms()

    def _squared_norms(self) -> Tensor:
        records, outputs, inputs = self.records, self.gradients.shape[1], self.inputs.shape[1]
        if records.longest == 1 and records.rows == records.count:  # Each gradient is one outer product.
            return _squared_lengths(self.gradients) * _squared_lengths(self.inputs)
        few_pairs = records.longest * (inputs + outputs) <= _PAIRS_IN_A_KERNEL * inputs * outputs
        if few_pairs and self.inputs.dtype != torch.float64 and has_kernels(records.device):
            from dpsweep.gradients.kernels import pair_sums

            return pair_sums(self.gradients, self.inputs, records, slack(torch.float32))
        squares = []
        sides = (records.blocks(wide(side)) for side in (self.gradients, self.inputs))
        for band, left, right in zip(records.bands, *sides, strict=True):
            own = band.segments
            if own.longest * (inputs + outputs) > inputs * outputs:  # Forming the gradients is cheaper.
                left, right = (left, right) if outputs <= inputs else (right, left)
                squares.append((own.without_padding(left).mT @ right).square_().sum((1, 2)))
            else:
                squares.append(own.pair_sums((left @ left.mT).mul_(right @ right.mT)))
        return _joined(squares)

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        (input_products,) = shared.of(self.inputs, lambda: [product(wide(self.inputs), wide(other.inputs))])
        return self._block_sums(other, input_products)

    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        add_product(total, *self._weighted(factors))

    def _weighted(self, factors: Tensor | None) -> tuple[Tensor, Tensor]:
        gradients, inputs = (side if self._stays_bf16 else wide(side) for side in (self.gradients, self.inputs))
        if factors is not None:
            scale = self.records.spread(factors)
            if gradients.numel() <= inputs.numel():
                gradients = (gradients * scale).to(gradients.dtype)
            else:
                inputs = (inputs * scale).to(inputs.dtype)
        return gradients, inputs


@dataclass
class OnFixed(Outer):
    """The weight of a linear layer whose input is the same at every step, so that its products are computed once."""

    def _squared_norms(self) -> Tensor:
        records = self.records
        if records.longest == 1 and records.rows == records.count:
            lengths = records.remembered(self.parameter, lambda: _squared_lengths(self.inputs))
            return _squared_lengths(self.gradients) * lengths
        if records.longest > _MOST_PRODUCTS_OF_A_ROW:
            return super()._squared_norms()
        products = records.remembered(self.parameter, lambda: [x @ x.mT for x in records.blocks(wide(self.inputs))])
        bands = zip(records.bands, records.blocks(wide(self.gradients)), products, strict=True)
        return _joined([band.segments.pair_sums((rows @ rows.mT).mul_(kept)) for band, rows, kept in bands])


@dataclass
class SideBySide(Outer):
    """The `weights` of several linear layers on one input, as if they were one. `parameter` is the first."""

    weights: Sequence[Tensor]

    def add_into(self, total_of: Callable[[Tensor], Tensor], factors: Tensor | None = None) -> None:
        gradients, inputs = self._weighted(factors)
        for weight, own in zip(self.weights, gradients.chunk(len(self.weights), 1), strict=True):
            add_product(total_of(weight), own, inputs)


@dataclass
class Lookup(Factored):
    """An embedding table: a linear layer on one-hot inputs, of which `inputs` holds the ids."""

    def squared_norms(self) -> Tensor:
        sides = (self.records.blocks(side) for side in (wide(self.gradients), self.inputs[:, None]))
        bands = zip(self.records.bands, *sides, strict=True)
        return _joined([band.segments.pair_sums((rows @ rows.mT).mul_(ids == ids.mT)) for band, rows, ids in bands])

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        return self._block_sums(other, self.inputs[:, None] == other.inputs)

    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        gradients = wide(self.gradients)
        if factors is not None:
            gradients = gradients * self.records.spread(factors)
        total.index_add_(0, self.inputs, gradients)
