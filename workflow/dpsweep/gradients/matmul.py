"""Matrix products, through oneDNN where that beats torch's default on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# Below this many multiplications, preparing a oneDNN kernel for a new shape costs more than it saves.
_WORTH_A_KERNEL = 2**20
# The same holds for a product with a side this short, such as the outputs of a tagging head or a low-rank update.
_NARROW = 32


def _onednn_product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


def _onednn_weight_gradient(left: Tensor, right: Tensor, like: Tensor) -> Tensor:
    return torch.ops.aten.mkldnn_linear_backward_weights(left.contiguous().to_mkldnn(), right.to_mkldnn(), like, False)[
        0
    ]


@cache
def _onednn_pays() -> bool:
    """With AVX2 alone, torch's default is as fast, and for a weight's gradient much faster. So it is on the CPUs
    with AVX-512 but no bf16, which are Intel's, and for which MKL is tuned.

    These operators are private to torch, so they are tried once before they are trusted.
    """
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or not torch.cpu._is_avx512_bf16_supported():
        return False
    left, right = torch.arange(12.0).view(4, 3).T, torch.arange(8.0).view(4, 2).T
    try:
        expected = (left[:, None] * right).sum(-1)
        results = _onednn_product(left, right, None), _onednn_weight_gradient(left.T, right.T, expected)
        return all(torch.equal(result, expected) for result in results)
    except (AttributeError, RuntimeError):
        return False


@cache
def _has_amx() -> bool:
    return torch.cpu._is_amx_tile_supported()


def suits_amx(left: Tensor, right: Tensor) -> bool:
    """Only AMX multiplies bf16 into a float32 result on a CPU. A result in bf16 would round a sum over records."""
    return left.is_cpu and left.dtype == right.dtype == torch.bfloat16 and _has_amx()


def narrowed(x: Tensor) -> Tensor:
    """Autocast's rounding of a linear layer's input, done first so that the layer's term holds it too."""
    return x.bfloat16() if torch.is_autocast_enabled("cpu") and x.dtype == torch.float32 and _has_amx() else x


@contextmanager
def on_amx() -> Iterator[None]:
    """Float32 products take their operands as bf16. They lose nothing where those were widened from bf16."""
    settings: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, settings.fp32_precision = settings.fp32_precision, "bf16"
    try:
        yield
    finally:
        settings.fp32_precision = before


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        left.is_cpu
        and left.dtype == right.dtype == torch.float32
        and left.numel() * len(right) >= _WORTH_A_KERNEL
        and min(right.shape) > _NARROW
        and len(left) > _NARROW
        and not torch.is_autocast_enabled("cpu")
        and _onednn_pays()
    )


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`, for tensors outside autograd."""
    if _suits_onednn(left, right):
        return _onednn_product(left, right, bias)
    return F.linear(left, right, bias)


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    """`total += left.T @ right`."""
    if suits_amx(left, right):
        with on_amx():
            total.addmm_(left.float().T, right.float())
    elif not _suits_onednn(left.T, right.T):
        total.addmm_(left.T, right)
    else:
        total += _onednn_weight_gradient(left, right, total)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _onednn_product(x, weight, bias)

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[no-untyped-def]
        (weight,) = ctx.saved_tensors
        return product(gradient, weight.T), None, None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A linear layer through which gradients reach `x` alone."""
    weight, bias = weight.detach(), None if bias is None else bias.detach()
    return _Linear.apply(x, weight, bias) if _suits_onednn(x, weight) else F.linear(x, weight, bias)
