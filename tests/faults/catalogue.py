"""Deliberate faults of privacy. Each replaces one piece of the source, and names the quick tests that must fail."""

from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str
    tests: str


STEPS = "training/test_trainer.py::test_every_step_takes_a_new_poisson_sample_and_new_noise_from_the_runs_key"
KEYS = "privacy/test_ledger.py::test_all_that_a_secret_run_draws_comes_from_the_cipher_under_its_own_key"
MECHANISM, RELEASE = "privacy/test_mechanism.py", "privacy/test_release.py"
LEDGER, CLIPPING = "privacy/test_ledger.py::test_", "privacy/test_clipping.py::test_"
ANY_MODEL = "privacy/test_any_model.py::test_"
_NOISE = "fill_with_noise(self.total.flat, plan.noise_deviation * scale, self.randomness, step)"
_SAMPLE = "poisson_sample(plan, self.randomness, step)"

FAULTS = [
    Fault(
        "noise from the public seed",
        "training/gradient.py",
        _NOISE,
        _NOISE.replace("self.randomness", "Randomness.seeded(1)"),
        STEPS,
    ),
    Fault(
        "no room for the rounding to bf16",
        "privacy/clipping.py",
        "norms + torch.linalg.vector_norm(torch.stack(bounds), dim=0)",
        "norms",
        "privacy/test_bf16.py::test_rounding_cannot_lift_tokens_that_all_but_cancel_above_the_clip_norm",
    ),
    Fault("the same noise at every step", "training/gradient.py", _NOISE, _NOISE.replace("step)", "1)"), STEPS),
    Fault("a tenth less noise", "training/gradient.py", _NOISE, _NOISE.replace("* scale", "* scale * 0.9"), STEPS),
    Fault(
        "noise that ignores the clip norm",
        "privacy/plan.py",
        "self.noise_multiplier * self.clip_norm",
        "self.noise_multiplier",
        STEPS,
    ),
    Fault(
        "the same noise in every shard", "privacy/noise.py", '("noise", step, index)', '("noise", step, 0)', MECHANISM
    ),
    Fault(
        "Gaussian tails from 24 bits",
        "privacy/noise.py",
        "uniform.erfinv_()",
        "uniform.float().clamp_(2**-24 - 1, 1 - 2**-24).erfinv_()",
        MECHANISM,
    ),
    Fault(
        "division by the drawn batch size",
        "training/gradient.py",
        "scale = 1 / plan.batch_size",
        "scale = 1 / (len(sample) or plan.batch_size)",
        MECHANISM,
    ),
    Fault(
        "no step after an empty draw",
        "training/trainer.py",
        "retrying(lambda: gradients.private(",
        "len(sample) and retrying(lambda: gradients.private(",
        "training/test_trainer.py::test_an_empty_draw_is_a_step_like_any_other",
    ),
    Fault(
        "fixed batches in place of Poisson samples",
        "training/trainer.py",
        _SAMPLE,
        "shuffled_sample(plan.records, plan.batch_size, self.randomness, self.step)",
        STEPS,
    ),
    Fault("the same sample at every step", "training/trainer.py", _SAMPLE, _SAMPLE.replace("step)", "1)"), STEPS),
    Fault(
        "samples from the public seed",
        "training/trainer.py",
        _SAMPLE,
        _SAMPLE.replace("self.randomness", "Randomness.seeded(1)"),
        STEPS,
    ),
    Fault(
        "a sampling rate of 1 / batches",
        "privacy/sampling.py",
        "< plan.sampling_rate",
        "< 1 / -(-plan.records // plan.batch_size)",
        MECHANISM,
    ),
    Fault(
        "a step beyond the plan",
        "training/trainer.py",
        "step > self.steps",
        "step > self.steps + 1",
        "training/test_trainer.py::test_no_step_is_taken_beyond_the_plan",
    ),
    Fault(
        "a resumed run that repeats a step's noise",
        "training/resume.py",
        'int(metadata["step"])',
        'int(metadata["step"]) - 1',
        "training/test_trainer.py::test_ten_steps_equal_four_and_six_after_a_restart",
    ),
    Fault(
        "clipping at twice the norm",
        "privacy/clipping.py",
        "clip_norm / norms.clamp(min=clip_norm)",
        "2 * clip_norm / norms.clamp(min=2 * clip_norm)",
        STEPS,
    ),
    Fault(
        "a layer left out of the norm",
        "privacy/clipping.py",
        "squares.abs().sum(0)",
        "squares[1:].abs().sum(0)",
        CLIPPING + "norms_whatever_the_number_of_records_and_positions",
    ),
    Fault(
        "a large record that is not clipped",
        "privacy/clipping.py",
        "clip_factors(record.norm(), clip_norm) * scale",
        "torch.tensor(scale)",
        CLIPPING + "a_record_of_600_inputs_passes_in_micro_batches_of_bounded_size",
    ),
    Fault(
        "a non-finite gradient that spoils the sum",
        "privacy/clipping.py",
        "term.finite() if must_mask else term",
        "term",
        CLIPPING + "a_non_finite_gradient_counts_as_zero_and_spoils_no_other",
    ),
    Fault(
        "tied weights whose two uses are clipped apart",
        "gradients/reuse.py",
        "apart + 2 * _across",
        "apart + 0 * _across",
        ANY_MODEL + "the_next_token_through_tied_and_untied_output_layers",
    ),
    Fault(
        "a model whose records affect each other",
        "models/self_check.py",
        "if not agree(together, alone):",
        "if False:",
        ANY_MODEL + "a_model_whose_records_affect_each_other_is_refused",
    ),
    Fault(
        "a stock model's dropout left to torch",
        "models/hooks.py",
        "return _dropped(hooks, x, p) if training and p else x",
        "return F.dropout(x, p, training)",
        ANY_MODEL + "under_hooks_an_inputs_dropout_is_the_same_beside_any_neighbours",
    ),
    Fault(
        "noise from every replica",
        "training/replicas.py",
        "partial(gradients.clipped,",
        "partial(gradients.private,",
        "training/test_replicas.py::test_a_seeded_run_equals_that_of_one_process_with_and_without_privacy",
    ),
    Fault(
        "a run that uses its seed for its secret",
        "training/train.py",
        "local.account, kept_secret(out)",
        "local.account, type(kept_secret(out))(Randomness.seeded(seed).key)",
        KEYS,
    ),
    Fault(
        "a secret key in a generator that is not cryptographic",
        "training/secret.py",
        "return SecretRandomness(",
        "return Randomness(",
        KEYS,
    ),
    Fault(
        "dropout from the public seed",
        "training/gradient.py",
        "training_dropout(self.randomness,",
        "training_dropout(Randomness.seeded(1),",
        KEYS,
    ),
    Fault("a mean that shares the first step's noise", "privacy/mean.py", "step=0", "step=1", KEYS),
    Fault(
        "a mean that the accountant overlooks",
        "privacy/plan.py",
        "self.steps), *mean]",
        "self.steps)]",
        "training/test_recipe.py::test_runs_and_groups_count_the_mean",
    ),
    Fault(
        "runs with equal noise counted once",
        "privacy/composition.py",
        "+= part.steps",
        "= part.steps",
        "privacy/test_composition.py::test_full_batches_compose_to_one_exact_gaussian",
    ),
    Fault(
        "a budget that a starting run does not check",
        "privacy/ledger.py",
        "self.total_with(entry.people, [entry])",
        "pass",
        LEDGER + "runs_from_another_machine_count_against_the_budget",
    ),
    Fault(
        "a fresh budget for a reordered copy",
        "privacy/ledger.py",
        "if overlap(ours, theirs)",
        "if False",
        LEDGER + "the_same_people_get_no_fresh_budget_in_another_file",
    ),
    Fault(
        "test scores that count a person's every row",
        "privacy/scores.py",
        "(diags_array(shares) @ parts)",
        "parts",
        RELEASE + "::test_a_person_moves_the_sums_of_a_score_by_at_most_one",
    ),
    Fault(
        "noise for one test score, spent on several",
        "privacy/scores.py",
        " * math.sqrt(metrics)",
        "",
        RELEASE + "::test_one_run_ends_with_a_model_noisy_scores_and_one_epsilon",
    ),
]
