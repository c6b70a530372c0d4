"""A parameter's gradient for each record, kept in factored form.

A linear layer's gradient for one record is G = sum_t g_t a_t^T over its tokens, where a is the layer's input and
g the gradient at its output. So <G, G'> = sum_{t,s} (a_t . a'_s)(g_t . g'_s), and the weighted sum of all records'
gradients is one matrix product (Bu et al. 2023, "Differentially private optimization on large model at small cost").
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from dpsweep.gradients.matmul import NARROW, add_product, product
from dpsweep.gradients.segments import Segments

LONGEST_SUM = 2**16


def long_norm(flat: Tensor) -> Tensor:
    """In float64, block by block: one float32 sum over 10^8 squares loses whole percents."""
    whole = len(flat) // LONGEST_SUM * LONGEST_SUM
    blocks = torch.linalg.vector_norm(flat[:whole].view(-1, LONGEST_SUM), dim=1)
    return torch.linalg.vector_norm(torch.cat([blocks, torch.linalg.vector_norm(flat[whole:])[None]]).double())


def wide(values: Tensor) -> Tensor:
    """At least float32: products in bf16 can underestimate a norm by several percent."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


class SharedWork:
    """Remembers the token products of the last input, which query, key and value have in common."""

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
    def squared_norms(self, shared: SharedWork) -> Tensor:
        """[records]"""

    @abstractmethod
    def products(self, other: Self, shared: SharedWork) -> Tensor:
        """[records, other's records]: inner products of their gradients."""

    @abstractmethod
    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        """Add every record's gradient to `total`, each times its factor."""

    @abstractmethod
    def only(self, records: Tensor) -> Self:
        """A copy with zeros for the records where the mask is false. A zero factor would keep a NaN."""


@dataclass
class Explicit(Term):
    """One flat gradient per record: of a small weight such as a bias, or of any weight in a pass over one record."""

    gradients: Tensor

    def squared_norms(self, shared: SharedWork) -> Tensor:
        if self.gradients.shape[1] > LONGEST_SUM:
            return torch.stack([long_norm(row) for row in self.gradients]).square().to(self.gradients.dtype)
        return torch.linalg.vecdot(self.gradients, self.gradients)

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        return self.gradients @ other.gradients.T

    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        total += (self.gradients.sum(0) if factors is None else factors @ self.gradients).view_as(total)

    def only(self, records: Tensor) -> Self:
        return replace(self, gradients=torch.where(records[:, None], self.gradients, 0))


def _token_products(rows: Tensor, records: Segments) -> list[Tensor]:
    """Each token's product with every token of its record, block by block."""
    blocks = records.blocks(wide(rows))
    return [product(block, block) if block.ndim == 2 else block @ block.mT for block in blocks]


def _squared_lengths(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(wide(rows), dim=1).square_()


def _inner_products(left: list[Tensor], right: list[Tensor]) -> Tensor:
    """[records]: of each record's two matrices."""
    if left[0].ndim == 3:
        return (left[0] * right[0]).sum((1, 2))
    return torch.stack([one.view(-1).dot(other.view(-1)) for one, other in zip(left, right, strict=True)])


@dataclass
class Factored(Term):
    inputs: Tensor
    gradients: Tensor
    records: Segments

    def _block_sums(self, other: Self, input_products: Tensor) -> Tensor:
        pairs = product(wide(self.gradients), wide(other.gradients)).mul_(input_products)
        return other.records.sum(self.records.sum(pairs).T).T

    def only(self, records: Tensor) -> Self:
        rows = records[self.records.owner, None]
        inputs = torch.where(rows, self.inputs, 0) if self.inputs.is_floating_point() else self.inputs
        return replace(self, inputs=inputs, gradients=torch.where(rows, self.gradients, 0))


@dataclass
class Outer(Factored):
    """The weight of a linear layer."""

    def squared_norms(self, shared: SharedWork) -> Tensor:
        records, (outputs, inputs) = self.records, self.parameter.shape
        if records.longest == 1 and records.rows == records.count:  # Each gradient is one outer product.
            return _squared_lengths(self.gradients) * _squared_lengths(self.inputs)
        if outputs <= NARROW:  # A call for each record would cost more than the padding does.
            left, right = records.pad(wide(self.gradients)) * records.mask[..., None], records.pad(wide(self.inputs))
            if records.longest > outputs:
                return (left.mT @ right).square_().sum((1, 2))
            return (left @ left.mT).mul_(right @ right.mT).sum((1, 2))
        if records.longest * (inputs + outputs) > inputs * outputs:  # Forming the gradients is cheaper.
            pairs = zip(records.blocks(wide(self.gradients)), records.blocks(wide(self.inputs)), strict=True)
            return torch.cat([(left.mT @ right).square_().sum((-2, -1)).view(-1) for left, right in pairs])
        input_products = shared.of(self.inputs, lambda: _token_products(self.inputs, records))
        return _inner_products(_token_products(self.gradients, records), input_products)

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        (input_products,) = shared.of(self.inputs, lambda: [product(wide(self.inputs), wide(other.inputs))])
        return self._block_sums(other, input_products)

    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        gradients, inputs = wide(self.gradients), wide(self.inputs)
        if factors is not None:
            scale = factors[self.records.owner, None]
            if gradients.numel() <= inputs.numel():
                gradients = gradients * scale
            else:
                inputs = inputs * scale
        add_product(total, gradients, inputs)


@dataclass
class Lookup(Factored):
    """An embedding table: a linear layer on one-hot inputs, of which `inputs` holds the ids."""

    def squared_norms(self, shared: SharedWork) -> Tensor:
        products = _token_products(self.gradients, self.records)
        same = [(ids == ids.mT).to(products[0].dtype) for ids in self.records.blocks(self.inputs[:, None])]
        return _inner_products(products, same)

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        return self._block_sums(other, self.inputs[:, None] == other.inputs)

    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        gradients = wide(self.gradients)
        if factors is not None:
            gradients = gradients * factors[self.records.owner, None]
        total.index_add_(0, self.inputs, gradients)
