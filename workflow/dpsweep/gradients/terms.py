"""A parameter's gradient for each record, kept in factored form.

A linear layer's gradient for one record is G = sum_t g_t a_t^T over its tokens, where a is the layer's input and
g the gradient at its output. So <G, G'> = sum_{t,s} (a_t . a'_s)(g_t . g'_s), and the weighted sum of all records'
gradients is one matrix product (Bu et al. 2023, "Differentially private optimization on large model at small cost").
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from dpsweep.gradients.matmul import add_product, product
from dpsweep.gradients.segments import Segments


def wide(values: Tensor) -> Tensor:
    """At least float32: products in bf16 can underestimate a norm by several percent."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


class SharedWork:
    """Remembers the last token products of an input, which query, key and value have in common."""

    def __init__(self) -> None:
        self.inputs: Tensor | None = None
        self.products: Tensor | None = None

    def get(self, inputs: Tensor) -> Tensor | None:
        return self.products if self.inputs is inputs else None

    def keep(self, inputs: Tensor, products: Tensor) -> Tensor:
        self.inputs, self.products = inputs, products
        return products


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
    """A bias or a layer-norm weight: small enough to hold one gradient per record."""

    gradients: Tensor

    def squared_norms(self, shared: SharedWork) -> Tensor:
        return torch.linalg.vecdot(self.gradients, self.gradients)

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        return self.gradients @ other.gradients.T

    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        total += self.gradients.sum(0) if factors is None else factors @ self.gradients

    def only(self, records: Tensor) -> Self:
        return replace(self, gradients=torch.where(records[:, None], self.gradients, 0))


def _token_products(rows: Tensor, records: Segments) -> Tensor:
    """[records, longest, longest]"""
    padded = wide(records.pad(rows))
    return padded @ padded.mT


@dataclass
class Factored(Term):
    inputs: Tensor
    gradients: Tensor
    records: Segments

    def _masked_sums(self, input_products: Tensor) -> Tensor:
        mask = self.records.mask
        pairs = _token_products(self.gradients, self.records).mul_(input_products)
        return (pairs * mask[:, None, :]).sum(2).mul_(mask).sum(1)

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
        if records.longest * (inputs + outputs) > inputs * outputs:  # Forming the gradients is cheaper.
            gradients = wide(records.pad(self.gradients)) * records.mask[..., None]
            return (gradients.mT @ wide(records.pad(self.inputs))).square_().sum((1, 2))
        known = shared.get(self.inputs)
        if known is None:
            known = shared.keep(self.inputs, _token_products(self.inputs, records))
        return self._masked_sums(known)

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        known = shared.get(self.inputs)
        if known is None:
            known = shared.keep(self.inputs, product(wide(self.inputs), wide(other.inputs)))
        return self._block_sums(other, known)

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
        ids = self.records.pad(self.inputs)
        return self._masked_sums(ids[:, :, None] == ids[:, None, :])

    def products(self, other: Self, shared: SharedWork) -> Tensor:
        return self._block_sums(other, self.inputs[:, None] == other.inputs)

    def add_to(self, total: Tensor, factors: Tensor | None = None) -> None:
        gradients = wide(self.gradients)
        if factors is not None:
            gradients = gradients * factors[self.records.owner, None]
        total.index_add_(0, self.inputs, gradients)
