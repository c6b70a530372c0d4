"""The gradients of all trainable parameters in one flat tensor."""

from collections.abc import Iterable

from torch import Tensor

from dpsweep.gradients.terms import Term, long_norm, wide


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
        term.add_into(self.of)

    def norm(self) -> Tensor:
        return long_norm(self.flat)
