"""ChaCha20 on a GPU, fused with what is made of its words. They are the words of `ChaChaRandomness` on the host.

This module imports Triton, so it is imported only where `has_kernels` holds.
"""

# mypy: disable-error-code="no-untyped-def"

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from dpsweep.gradients.segments import Segments

# Each thread makes one block of the cipher: 8 words of 64 bits.
_BLOCKS = 128


@triton.jit
def _quarter_round(a, b, c, d):
    for half in tl.static_range(2):
        a += b
        d ^= a
        d = (d << (16 - 8 * half)) | (d >> (16 + 8 * half))
        c += d
        b ^= c
        b = (b << (12 - 5 * half)) | (b >> (20 + 5 * half))
    return a, b, c, d


@triton.jit
def _word(low, high):
    return (low.to(tl.uint64) | (high.to(tl.uint64) << 32)).to(tl.int64, bitcast=True)


@triton.jit
def _words(key, draw, blocks):
    """Give [blocks, 8] words of the key stream under the nonce `draw`, as RFC 8439 defines it.

    `key` points to 8 times 32 bits.
    """
    zero = tl.zeros(blocks.shape, tl.uint32)
    s0, s1, s2, s3 = zero + 0x61707865, zero + 0x3320646E, zero + 0x79622D32, zero + 0x6B206574
    s4, s5, s6, s7 = zero + tl.load(key), zero + tl.load(key + 1), zero + tl.load(key + 2), zero + tl.load(key + 3)
    s8, s9, sa, sb = zero + tl.load(key + 4), zero + tl.load(key + 5), zero + tl.load(key + 6), zero + tl.load(key + 7)
    sc, sd, se, sf = blocks.to(tl.uint32), zero, zero + draw.to(tl.uint32), zero
    x0, x1, x2, x3, x4, x5, x6, x7 = s0, s1, s2, s3, s4, s5, s6, s7
    x8, x9, xa, xb, xc, xd, xe, xf = s8, s9, sa, sb, sc, sd, se, sf
    for _ in range(10):
        x0, x4, x8, xc = _quarter_round(x0, x4, x8, xc)
        x1, x5, x9, xd = _quarter_round(x1, x5, x9, xd)
        x2, x6, xa, xe = _quarter_round(x2, x6, xa, xe)
        x3, x7, xb, xf = _quarter_round(x3, x7, xb, xf)
        x0, x5, xa, xf = _quarter_round(x0, x5, xa, xf)
        x1, x6, xb, xc = _quarter_round(x1, x6, xb, xc)
        x2, x7, x8, xd = _quarter_round(x2, x7, x8, xd)
        x3, x4, x9, xe = _quarter_round(x3, x4, x9, xe)
    w0, w1, w2, w3 = _word(x0 + s0, x1 + s1), _word(x2 + s2, x3 + s3), _word(x4 + s4, x5 + s5), _word(x6 + s6, x7 + s7)
    w4, w5, w6, w7 = _word(x8 + s8, x9 + s9), _word(xa + sa, xb + sb), _word(xc + sc, xd + sd), _word(xe + se, xf + sf)
    even, odd = tl.join(tl.join(w0, w4), tl.join(w2, w6)), tl.join(tl.join(w1, w5), tl.join(w3, w7))
    return tl.reshape(tl.join(even, odd), (blocks.shape[0], 8))


@triton.jit
def _noise(out, size, keys, factors, SHARD: tl.constexpr, DRAW: tl.constexpr, BLOCKS: tl.constexpr):
    tl.static_assert(SHARD % DRAW == 0 and DRAW % (8 * BLOCKS) == 0)
    start, blocks = tl.program_id(0).to(tl.int64) * (8 * BLOCKS), tl.arange(0, BLOCKS)
    words = _words(keys + start // SHARD * 8, start % SHARD // DRAW, start % DRAW // 8 + blocks)
    noise = libdevice.erfinv(words.to(tl.float64) * tl.load(factors)) * tl.load(factors + 1)
    places = start + blocks[:, None] * 8 + tl.arange(0, 8)[None, :]
    tl.store(out + places, noise, places < size)


def fill_with_quantiles(buffer: Tensor, keys: Tensor, factors: Tensor, shard: int, draw: int) -> None:
    """Each element becomes `erfinv(word * factors[0]) * factors[1]`, computed in float64.

    Each `shard` of elements has a row of `keys`, and takes its words in draws of `draw`.
    """
    _noise[(triton.cdiv(len(buffer), 8 * _BLOCKS),)](buffer, len(buffer), keys, factors, shard, draw, _BLOCKS)


@triton.jit(do_not_specialize=["draw", "threshold", "parts", "longest"])
def _mask(out, keys, edges, draw, threshold, parts, width, longest, LAYOUT: tl.constexpr, BLOCKS: tl.constexpr):
    owner, part = (tl.program_id(0) // parts).to(tl.int64), tl.program_id(0) % parts
    first = tl.load(edges + owner)
    length = (tl.load(edges + owner + 1) - first).to(tl.int32)
    if LAYOUT == "input":
        start, size = owner * width, width
    elif LAYOUT == "tokens":
        start, size = first * width, length * width
    elif LAYOUT == "padded":
        start, size = owner * longest * width, length * width
    else:
        start, size = owner * longest * longest * width, length * length * width
    if part * (32 * BLOCKS) < size:
        blocks = part * BLOCKS + tl.arange(0, BLOCKS)
        words = _words(keys + owner * 8, draw, blocks)
        levels = (tl.join(tl.join(words, words >> 32), tl.join(words >> 16, words >> 48)) & 0xFFFF).to(tl.int32)
        elements = blocks[:, None] * 32 + tl.arange(0, 32)[None, :]
        places = elements
        if LAYOUT == "pairs":
            rows = elements // length
            places = (rows // length * longest + rows % length) * longest + elements % length
        gain = tl.full((), 65536, tl.float64) / (65536 - threshold).to(tl.float64)
        kept = tl.reshape(levels, (BLOCKS, 32)) >= threshold
        tl.store(out + start + places, tl.where(kept, gain, 0.0), elements < size)


def dropout_mask(like: Tensor, layout: str, tokens: Segments, keys: Tensor, draw: int, threshold: int) -> Tensor:
    """It is 0 on padding and where 16 bits of an input's stream are below `threshold`, and elsewhere dropout's gain.

    By `layout`, the shape is `input`: [inputs, width], `tokens`: [tokens, width], `padded`: [inputs, longest, width],
    or `pairs`: [inputs, heads, longest, longest].
    """
    width, longest = like.shape[1 if layout == "pairs" else -1], tokens.longest
    most = width * longest ** {"input": 0, "pairs": 2}.get(layout, 1)
    if like.numel() != (tokens.rows * width if layout == "tokens" else tokens.count * most):
        raise ValueError(f"{like.shape} is not laid out as '{layout}' for these inputs")
    make = torch.zeros if layout in ("padded", "pairs") else torch.empty
    mask = make(like.shape, dtype=torch.promote_types(like.dtype, torch.float32), device=like.device)
    parts = -(-most // (32 * _BLOCKS))
    _mask[(tokens.count * parts,)](mask, keys, tokens.edges, draw, threshold, parts, width, longest, layout, _BLOCKS)
    return mask.to(like.dtype)
