"""Sampling, noise and the randomness behind them."""

import numpy as np
import pytest
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import stats

from dpsweep.privacy import noise
from dpsweep.privacy.noise import fill_with_noise
from dpsweep.privacy.plan import PrivacyPlan, steps_for
from dpsweep.privacy.sampling import poisson_sample, shuffled_sample
from dpsweep.randomness import ChaChaRandomness, Randomness, SecretRandomness
from support.loop import clip_and_sum, record_gradients, relative_error
from support.tiny import DEVICE, case

SEEDED = Randomness.seeded(0)
all_kinds = pytest.mark.parametrize("kind", [Randomness, SecretRandomness, ChaChaRandomness])


def drawn(size, randomness=SEEDED, step=1):
    buffer = torch.empty(size, device=DEVICE)
    fill_with_noise(buffer, 1.0, randomness, step)
    return buffer.cpu().numpy()


@all_kinds
def test_the_sampling_rate_is_exact_and_drawn_sizes_are_binomial(kind):
    plan = PrivacyPlan(1000, 512, 4000, 1.0, 1.0, 1e-5)
    samples = [poisson_sample(plan, kind(SEEDED.key), step, 1000) for step in range(plan.steps)]
    sizes = np.array([len(sample) for sample in samples])
    assert plan.sampling_rate == 0.512
    assert sizes.mean() == pytest.approx(512, abs=1)
    assert sizes.var() == pytest.approx(1000 * 0.512 * 0.488, rel=0.08)
    assert np.bincount(np.concatenate(samples)).var() == pytest.approx(4000 * 0.512 * 0.488, rel=0.15)


@pytest.mark.parametrize(
    ("epochs", "records", "batch", "steps"), [(10, 7000, 96, 730), (30, 17430, 512, 1022), (1.1, 100, 10, 11)]
)
def test_steps_follow_from_epochs(epochs, records, batch, steps):
    assert steps_for(epochs, records, batch) == steps


def test_without_privacy_each_epoch_sees_every_record_once():
    order = np.concatenate([shuffled_sample(10, 4, SEEDED, step) for step in range(5)])
    assert sorted(order[:10]) == sorted(order[10:]) == list(range(10))
    assert list(order[:10]) != list(order[10:])


def test_noise_has_the_planned_deviation_on_every_trainable_tensor():
    built = case()
    gradients, plan = built.gradients(), PrivacyPlan(6, 4, 400, 1.5, 0.2, 1e-5)
    draws = {name: [] for name in built.network.trainable}
    for step in range(plan.steps):
        gradients.private(np.array([], dtype=int), step, plan)
        for name, weight in built.network.trainable.items():
            draws[name].append(gradients.total.of(weight).flatten().cpu().clone())
    for name, parts in draws.items():
        values = torch.stack(parts)
        assert float(values.std()) == pytest.approx(1.5 * 0.2 / 4, rel=4 / (2 * values.numel()) ** 0.5), name
        assert float(values.std(0).min()) > 0.8 * 1.5 * 0.2 / 4, name  # Untouched embedding rows too.


def test_the_noisy_sum_is_divided_by_the_expected_batch_size_not_the_drawn_one():
    built = case()
    gradients, plan = built.gradients(), PrivacyPlan(6, 5, 1, 1.5, 0.2, 1e-5)
    gradients.private(np.array([], dtype=int), 1, plan)
    only_noise = gradients.total.flat.clone()
    gradients.private(np.array([1, 4]), 1, plan)
    expected = clip_and_sum(record_gradients(built)[[1, 4]], 0.2) / 5
    assert relative_error((gradients.total.flat - only_noise).cpu(), expected) < 1e-9


@all_kinds
def test_noise_is_gaussian_and_independent_across_shards_steps_and_runs(monkeypatch, kind):
    monkeypatch.setattr(noise, "_SHARD", 2**16)
    first = drawn(2**17, ours := kind(SEEDED.key))
    assert stats.kstest(first, "norm").pvalue > 0.001
    others = [first[2**16 :], drawn(2**16, ours, step=2), drawn(2**16, kind(bytes(32)))]
    assert np.abs(np.corrcoef([first[: 2**16], *others]) - np.eye(4)).max() < 0.02


@all_kinds
def test_noise_is_the_same_on_any_number_of_threads(monkeypatch, kind):
    monkeypatch.setattr(noise, "_SHARD", 2**16)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(drawn(200_007, kind(SEEDED.key)))
    np.testing.assert_array_equal(*results)


def test_the_cpu_generator_starts_from_624_words_of_the_stream():
    twister = np.random.MT19937()
    key = (SEEDED.words(624, "test") >> 32).astype(np.uint32)
    twister.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 624}}
    ours = torch.rand(2000, generator=noise._generator(torch.device("cpu"), SEEDED, "test"))
    np.testing.assert_array_equal(ours.numpy(), (twister.random_raw(2000) & (2**24 - 1)) / 2**24)


def test_secret_randomness_differs_each_time_and_never_prints_its_key():
    one, other = Randomness.secret(), Randomness.secret()
    assert len(one.key) == 32
    assert not np.array_equal(drawn(100, one), drawn(100, other))
    assert repr(one) == "SecretRandomness()"


def test_a_secret_stream_is_aes_of_a_counter_however_it_is_drawn():
    secret, blocks = Randomness.secret(), 40_000
    cipher = Cipher(algorithms.AES256(secret.words(4, "noise", 3).tobytes()), modes.ECB()).encryptor()
    expected = np.frombuffer(cipher.update(b"".join(block.to_bytes(16) for block in range(blocks))), "<u8")
    bits = secret.bits("noise", 3)
    np.testing.assert_array_equal(np.concatenate([bits(3), bits(0), bits(2 * blocks - 3)]), expected)


def test_seeded_streams_stay_as_they_were():
    """Kept results rest on them."""
    np.testing.assert_array_equal(SEEDED.uniform(99, "sampling", 1), SEEDED.generator("sampling", 1).random(99))
    assert poisson_sample(PrivacyPlan(20, 5, 1, 1.0, 1.0, 1e-5), SEEDED, 1, 20).tolist() == [4, 5, 8, 13, 15]
