"""The gradients of all trainable parameters in one flat tensor."""

from collections.abc import Iterable

import torch
from torch import Tensor

from dpsweep.gradients.terms import Term, wide

_NORM_BLOCK = 2**16


class GradientBuffer:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        parameters = list(parameters)
        sizes = [parameter.numel() for parameter in parameters]
        self.flat = wide(parameters[0].new_empty(0)).new_zeros(sum(sizes))
        self._views = {
            parameter: part.view_as(parameter)
            for parameter, part in zip(parameters, self.flat.split(sizes), strict=True)
        }

    def of(self, parameter: Tensor) -> Tensor:
        return self._views[parameter]

    def add(self, term: Term) -> None:
        term.add_to(self.of(term.parameter))

    def norm(self) -> Tensor:
        """Summed block by block: one float32 sum over 10^8 squares loses whole percents."""
        whole = len(self.flat) // _NORM_BLOCK * _NORM_BLOCK
        blocks = torch.linalg.vector_norm(self.flat[:whole].view(-1, _NORM_BLOCK), dim=1)
        rest = torch.linalg.vector_norm(self.flat[whole:])
        return torch.linalg.vector_norm(torch.cat([blocks, rest[None]]).double())
