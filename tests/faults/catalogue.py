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
GAUSSIANS, SAMPLERS = "privacy/gaussians.py", "privacy/test_gaussians.py"
CENTRES, SYNTHESIS = "privacy/mechanisms/centres.py", "tasks/test_synthesis.py::test_a_record_moves_"
ANY_MODEL = "privacy/test_any_model.py::test_"
_NOISE = "fill_with_noise(self.total.flat, plan.noise_deviation * scale, self.randomness, step)"
_SAMPLE = "poisson_sample(plan, self.randomness, step, len(gradients.records))"
CAP, FILTER, ALONE = "privacy/test_cap.py::test_", "privacy/test_filter.py::test_", "data/test_rows_alone.py::test_"
HOSTILE_ROW = f"{ALONE}a_hostile_row_leaves_all_other_examples_as_they_were_or_is_refused"
PERSON = "data/test_people.py::test_one_person_under_two_spellings_is_one_record_in_one_split"
ONE_RELEASE = f"{RELEASE}::test_one_run_ends_with_a_model_noisy_scores_and_one_epsilon"
RETURNING = f"{CAP}returning_customers_are_linked_by_their_ids_and_a_coincidence_is_said_once"
SHARED = "cli/test_share.py::test_one_person_with_many_rows_is_not_named_and_no_count_is_exact"
CAPPED = f"{CAP}a_sweep_blocks_no_release_and_then_nothing_more_leaves_until_the_cap_is_raised"


def hostile(kind):
    return f"privacy/test_neighbours.py::test_a_hostile_person_changes_no_byte_but_through_the_mechanisms[{kind}-True]"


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
        GAUSSIANS,
        "uniform.erfinv_()",
        "uniform.float().clamp_(2**-24 - 1, 1 - 2**-24).erfinv_()",
        SAMPLERS,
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
    Fault("the same sample at every step", "training/trainer.py", _SAMPLE, _SAMPLE.replace("step,", "1,"), STEPS),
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
        "return hooks.dropped(x, p) if training and p else x",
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
        "training/terms.py",
        "train.task, kept_secret(out)",
        "train.task, type(kept_secret(out))(Randomness.seeded(1).key)",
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
    Fault(
        "a tally of labels that is not clipped",
        "privacy/mechanisms/classes.py",
        "np.maximum(lengths, 1)",
        "np.ones_like(lengths)",
        "training/test_mixed.py::test_a_record_moves_the_tally_by_at_most_one_and_the_noise_has_its_deviation",
    ),
    Fault("a ziggurat without its tail", GAUSSIANS, "layers == 0", "layers < 0", SAMPLERS),
    Fault("a ziggurat that keeps every point", GAUSSIANS, "low + uniform * (high - low)", "0 * low", SAMPLERS),
    Fault("a ziggurat that doubts no point", GAUSSIANS, "_widths()[1:]", "_widths()[:-1]", SAMPLERS),
    Fault(
        "centres of vectors that are not clipped",
        CENTRES,
        ".clip(min=1)",
        ".clip(1, 1)",
        SYNTHESIS + "the_centres_by_at_most_one",
    ),
    Fault(
        "centres without noise",
        CENTRES,
        "mechanism.with_noise(sums, randomness)",
        "sums",
        "tasks/test_synthesis.py::test_every_centre_gets_the_noise_of_the_mechanism",
    ),
    Fault(
        "label counts to which each row adds a one",
        "privacy/mechanisms/shares.py",
        "1 / np.bincount(owners)[owners]",
        "np.ones(len(owners))",
        SYNTHESIS + "the_counts_by_at_most_one",
    ),
    Fault(
        "biases that are balanced by the exact tally",
        "training/balance.py",
        "noisy_tally(tallies, mechanism, randomness)",
        "tallies.sum(axis=0)",
        "training/test_mixed.py::test_balancing_counts_a_person_once_and_only_through_the_plans_mechanism",
    ),
    Fault("a mean that shares the first step's noise", "privacy/mechanisms/mean.py", "step=0", "step=1", KEYS),
    Fault(
        "a mean that the accountant overlooks",
        "privacy/plan.py",
        "(*self.before, gradients)",
        "(gradients,)",
        FILTER + "full_batches_spend_the_budget_exactly_with_all_their_mechanisms",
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
        "self.check(entry.people, [entry])",
        "pass",
        LEDGER + "runs_from_another_machine_count_against_the_budget",
    ),
    Fault(
        "a fresh budget for a reordered copy",
        "privacy/ledger.py",
        "if overlap(hashes(people.rows), hashes(mark))",
        "if False",
        LEDGER + "the_same_people_get_no_fresh_budget_in_another_file",
    ),
    Fault(
        "test scores that count a person's every row",
        "privacy/mechanisms/scores.py",
        "np.maximum(_sizes(outcomes), bound)",
        "np.full(outcomes.shape[0], bound)",
        RELEASE + "::test_a_person_moves_the_sums_of_a_score_by_at_most_one",
    ),
    Fault(
        "noise for one test score, spent on several",
        "privacy/mechanisms/scores.py",
        "outcomes, math.sqrt(scores))",
        "outcomes)",
        RELEASE + "::test_the_noise_on_the_sums_has_its_deviation_and_differs_between_mechanisms",
    ),
    Fault(
        "two mechanisms with the same noise",
        "privacy/mechanisms/base.py",
        "words(4, self.name)",
        "words(4)",
        RELEASE + "::test_the_noise_on_the_sums_has_its_deviation_and_differs_between_mechanisms",
    ),
    Fault(
        "micro F1 as an average over examples",
        "privacy/mechanisms/scores.py",
        "_BOUNDS[clear].max()",
        "1",
        RELEASE + "::test_micro_f1_is_a_ratio_of_totals_and_no_average_over_examples",
    ),
    Fault(
        "the exact number of records",
        "analysis/statement.py",
        '"record": self.record_words,',
        '"record": self.record_words, "records": len(Split.load(None, self.train).examples),',
        hostile("classification"),
    ),
    Fault(
        "a count without noise",
        "privacy/mechanisms/count.py",
        "mechanism.with_noise(np.array(records), randomness)",
        "records",
        FILTER + "the_count_has_its_noise_and_every_setting_follows_from_it",
    ),
    Fault(
        "a label that one person has",
        "privacy/mechanisms/labels.py",
        "strict=True) if votes > threshold",
        "strict=True)",
        hostile("classification"),
    ),
    Fault(
        "a threshold for one label, used for several",
        "privacy/mechanisms/labels.py",
        "mechanism.failure / labels",
        "mechanism.failure * 2",
        FILTER + "a_label_that_one_person_has_passes_no_more_often_than_the_mechanism_may_fail",
    ),
    Fault(
        "a whole vote for each of a person's labels",
        "privacy/mechanisms/labels.py",
        "+= 1 / math.sqrt(len(chosen))",
        "+= 1",
        FILTER + "a_person_moves_the_votes_by_one_however_many_rows_and_labels_they_have",
    ),
    Fault(
        "the owner's labels in the export",
        "exports/finished.py",
        "replace(task, prepared=None)",
        "replace(task, labels=task.classes[: len(task.labels)], prepared=None)",
        hostile("multilabel"),
    ),
    Fault(
        "a noisy score for a label that fell out",
        "analysis/noisy_scores.py",
        "if task.prepared and",
        "if False and",
        hostile("classification"),
    ),
    Fault(
        "the right to decline, read from the rows",
        "tasks/kinds/qa.py",
        "if UNANSWERABLE in labels else",
        "if UNANSWERABLE in self.labels else",
        hostile("qa"),
    ),
    Fault(
        "sampled batches under a looser order",
        "privacy/filter.py",
        "return epsilon - _conversion(",
        "return 1.2 * epsilon - _conversion(",
        FILTER + "sampled_batches_take_the_renyi_filter_which_is_about_a_tenth_dearer",
    ),
    Fault(
        "a threshold whose failure takes no delta",
        "privacy/filter.py",
        "return self.delta - self.reserved",
        "return self.delta",
        FILTER + "full_batches_spend_the_budget_exactly_with_all_their_mechanisms",
    ),
    Fault(
        "a cap that lives in one study",
        "privacy/ledger.py",
        "limit = cap.epsilon if cap else min(filter(None, unstored), default=None)",
        "limit = self.total_epsilon",
        CAPPED,
    ),
    Fault(
        "a cap that forgets what has left",
        "privacy/totals.py",
        "for name in entry.left.covers)}",
        "for name in ())}",
        CAPPED,
    ),
    Fault(
        "a fresh budget for short ids",
        "privacy/ledger.py",
        "for mark in entry.by_ids if",
        "for mark in () if",
        RETURNING,
    ),
    Fault(
        "a release that is overwritten",
        "planning/spending.py",
        "if setup.release and (root",
        "if False and (root",
        ONE_RELEASE,
    ),
    Fault(
        "a warm start on a few private texts",
        "privacy/overlap.py",
        "        if shared:\n",
        "        if len(shared) > 10:\n",
        CAP + "a_warm_start_may_share_no_text_and_no_id",
    ),
    Fault(
        "a secret pass in bf16",
        "training/gradient.py",
        "nullcontext() if secret else self.feed.runtime.autocast()",
        "self.feed.runtime.autocast()",
        "privacy/test_bf16.py::test_removing_a_record_moves_a_secret_sum_by_at_most_the_clip_norm",
    ),
    Fault(
        "no room for the rounding of a norm",
        "gradients/segments.py",
        "8 * torch.finfo(dtype).eps",
        "0.0",
        "privacy/test_bf16.py::test_in_float32_too_the_norm_of_tokens_that_all_but_cancel_does_not_fall_short",
    ),
    Fault(
        "a GPU's cipher with eight rounds",
        "privacy/cipher.py",
        "range(10)",
        "range(4)",
        "privacy/test_kernels.py::test_the_kernels_words_are_those_of_cryptography",
    ),
    Fault(
        "the same noise in every shard on a GPU",
        "privacy/cipher.py",
        "keys + start // SHARD * 8",
        "keys",
        "privacy/test_kernels.py::test_noise_is_the_normal_quantile_of_each_word_across_draws_and_shards",
    ),
    Fault(
        "two spellings of an id are two people", "data/row_reader.py", "intern(person_id(name))", "intern(name)", PERSON
    ),
    Fault("leading zeros make another person", "data/values.py", "return str(int(number))", "return text", PERSON),
    Fault(
        "a stated layout is guessed again",
        "data/finding/examples.py",
        "if stated and stated.format:",
        "if stated := None:",
        HOSTILE_ROW,
    ),
    Fault(
        "one row's key names a column for all",
        "data/readers/formats.py",
        "only_named=True",
        "only_named=False",
        HOSTILE_ROW,
    ),
    Fault(
        "a secret run takes a guess from all rows",
        "data/prepare.py",
        "if source.must_state and not stated.format:",
        "if False:",
        f"{ALONE}a_secret_run_is_refused_a_guess_with_lines_that_work",
    ),
    Fault(
        "a repeated column of people is passed over",
        "data/first_study.py",
        "if no_group else ()",
        "if False else ()",
        "cli/test_init.py::test_a_column_of_people_that_repeats_blocks_until_it_is_answered",
    ),
    Fault(
        "sharing counts rows, not people",
        "report/suppression.py",
        '["person"].nunique()',
        '["person"].size()',
        SHARED,
    ),
    Fault(
        "sharing passes on exact counts",
        "report/suppression.py",
        "dict.fromkeys(emptied.split(), math.nan)",
        "{}",
        SHARED,
    ),
    Fault(
        "sharing passes on a score's denominator",
        "report/suppression.py",
        "return ((values / step).round() * step).round(3)",
        "return values",
        SHARED,
    ),
    Fault(
        "sharing names a label that fell out",
        "report/suppression.py",
        "if key[-1] not in left_out}",
        "}",
        "cli/test_share.py::test_no_shared_file_holds_text_provenance_or_what_is_small",
    ),
    Fault(
        "sharing is not noted in the ledger",
        "report/sharing.py",
        '    note_sharing(root, "share", str(folder.resolve()))\n',
        "",
        SHARED,
    ),
]
