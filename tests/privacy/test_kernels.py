"""The GPU's kernels against `cryptography`, SciPy and float64. Without a GPU, Triton's interpreter runs them."""

from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from scipy import special

from dpsweep.errors import UserError
from dpsweep.gradients import segments
from dpsweep.gradients.segments import Segments, to_device
from dpsweep.gradients.terms import Outer
from dpsweep.models.dropout import CipherDropout, HostDropout, training_dropout
from dpsweep.privacy import gaussians, noise
from dpsweep.randomness import ChaChaRandomness
from dpsweep.training import kernel_check
from dpsweep.training.gradient import Gradients
from support.loop import relative_error
from support.tiny import DEVICE, case

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
cipher = pytest.importorskip("dpsweep.privacy.cipher")
KEY = ChaChaRandomness(bytes(range(32)))


def _erfinv(x):
    """The interpreter lacks this function of CUDA's library."""
    result = x + 0
    result.handle.data[:] = special.erfinv(x.handle.data)
    return result


@pytest.fixture(autouse=True)
def kernels(monkeypatch):
    monkeypatch.setattr(segments, "_CHEAP_CALLS_ON", ())
    if DEVICE.type == "cpu":
        monkeypatch.setattr(segments, "_KERNELS_ON", ("cpu",))
        monkeypatch.setattr(segments, "_triton_works", lambda: True)
        monkeypatch.setattr(cipher, "libdevice", SimpleNamespace(erfinv=_erfinv))
    assert segments.has_kernels(DEVICE)


def key_stream(key, draw, words, block=0):
    nonce = block.to_bytes(8, "little") + draw.to_bytes(8, "little")
    return np.frombuffer(Cipher(algorithms.ChaCha20(key, nonce), None).encryptor().update(bytes(8 * words)), "<i8")


@triton.jit
def _store_words(out, key, where):
    blocks = tl.arange(0, 128)
    words = cipher._words(key, tl.load(where), tl.load(where + 1) + blocks)
    tl.store(out + blocks[:, None] * 8 + tl.arange(0, 8)[None, :], words)


@pytest.mark.parametrize(("draw", "block"), [(0, 0), (1, 7), (2**31 + 5, 2**32 - 200)])
def test_the_kernels_words_are_those_of_cryptography(draw, block):
    key, out = np.random.default_rng(draw).bytes(32), torch.zeros(1024, dtype=torch.int64, device=DEVICE)
    given = np.frombuffer(key, "<u4").copy(), np.array([draw, block])
    _store_words[(1,)](out, *(to_device(array, DEVICE) for array in given))
    np.testing.assert_array_equal(out.cpu(), key_stream(key, draw, 1024, block))


@pytest.mark.parametrize("kernel", [True, False])
def test_noise_is_the_normal_quantile_of_each_word_across_draws_and_shards(monkeypatch, kernel):
    monkeypatch.setattr(noise, "_SHARD", 2048)
    for module in (noise, gaussians):
        monkeypatch.setattr(module, "DRAW", 1024)
    monkeypatch.setattr(noise, "has_kernels", lambda _: kernel)
    room = torch.full((3600,), torch.nan, dtype=torch.float64, device=DEVICE)
    noise.fill_with_noise(room[:3500], 0.3, KEY, step=7)
    keys = [KEY.words(4, "noise", 7, shard).tobytes() for shard in range(2)]
    words = np.concatenate([key_stream(key, draw, 1024) for key in keys for draw in range(2)])[:3500]
    np.testing.assert_allclose(room[:3500].cpu(), 0.3 * special.ndtri(0.5 + words / 2**64), rtol=1e-11, atol=1e-15)
    assert room[3500:].isnan().all()


def test_the_kernels_noise_reaches_eight_deviations():
    """No key is known that gives the largest word, so the factor takes a known word there."""
    word = int(key_stream(KEY.words(4, "noise", 1, 0).tobytes(), 0, 1)[0])
    factor, out = 1 / abs(word), torch.empty(1, device=DEVICE)
    while abs(word * factor) >= 1:
        factor = np.nextafter(factor, 0)
    keys, factors = (to_device(array, DEVICE) for array in (KEY.keys("noise", 1, [0]), np.array([factor, 2**0.5])))
    cipher.fill_with_quantiles(out, keys, factors, noise._SHARD, noise.DRAW)
    assert abs(float(out)) == pytest.approx(-special.ndtri((1 - abs(word * factor)) / 2), rel=1e-6)
    assert abs(float(out)) > 8.1


def test_every_layout_of_dropout_has_the_hosts_masks():
    tokens, indices = Segments(np.array([23, 2]), DEVICE), np.array([5, 900])
    ours, hosts = training_dropout(KEY, 3, indices, tokens), HostDropout(KEY, 3, indices, tokens)
    assert isinstance(ours, CipherDropout)
    calls = [
        ("rows", (25, 191), 0.1),
        ("rows", (25, 3), 0.0),
        ("padded_weights", (2, 9, 23, 23), 0.3),
        ("rows", (2, 33), 0.5, True),
        ("padded_rows", (2, 23, 7), 0.9),
    ]
    for name, shape, *arguments in calls:
        x = torch.randn(shape, device=DEVICE)
        assert torch.equal(getattr(ours, name)(x, *arguments), getattr(hosts, name)(x, *arguments)), name


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_norms_in_the_kernel_are_those_of_float64_and_a_nan_stays_in_its_record(dtype):
    lengths, generator = [70, 0, 33, 1, 5], torch.Generator().manual_seed(0)
    gradients, inputs = (torch.randn(109, width, generator=generator).to(DEVICE, dtype) for width in (100, 64))
    inputs[-1, 3] = torch.nan
    found = Outer(torch.empty(100, 64), inputs, gradients, Segments(np.array(lengths), DEVICE)).squared_norms()
    sides = (side.double().split(lengths) for side in (gradients, inputs))
    exact = torch.stack([(left.T @ right).square().sum() for left, right in zip(*sides, strict=True)])
    assert found[4].isnan() and found[1] == 0
    assert (exact[:4] <= found[:4]).all() and (found[:4] <= exact[:4] * (1 + 1e-4)).all()


def test_a_secret_step_is_the_same_with_and_without_the_kernels(monkeypatch):
    """So a run may continue on another kind of device."""
    monkeypatch.setattr("dpsweep.training.gradient.check_kernels", lambda _: None)

    def step():
        trainer = case(lengths=(5, 9), layers=1, size=8, dropout=0.2, dtype=torch.float32).trainer(
            randomness=KEY, batch_size=2
        )
        trainer.gradients.clipped(np.arange(2), 1, trainer.plan)
        return trainer.gradients.total.flat

    with_kernels = step()
    monkeypatch.setattr(segments, "_KERNELS_ON", ())
    assert relative_error(with_kernels, step()) < 1e-5


@cache
def results():
    """The interpreter's device is the host, so the host's side is computed with the kernels switched off."""
    on_device = kernel_check._results(KEY, DEVICE)
    with patch.object(segments, "_KERNELS_ON", ()):
        return on_device, kernel_check._results(KEY, torch.device("cpu"))


@pytest.mark.parametrize("broken", [None, "noise", "dropout", "norms"])
def test_a_run_stops_before_its_first_step_if_the_device_computes_otherwise(monkeypatch, broken):
    on_device, on_host = results()
    spoilt = {name: result * (1 + 1e-4 * (name == broken)) for name, result in on_device.items()}
    monkeypatch.setattr(kernel_check, "_results", lambda *_, sides=[on_host, spoilt]: sides.pop())
    built = case(layers=1)
    with pytest.raises(UserError, match=f"other {broken} than the host") if broken else nullcontext():
        Gradients(built.network, built.feed(), built.records, KEY)
