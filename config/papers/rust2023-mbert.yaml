# Rust and Søgaard (2023), "Differential Privacy, Linguistic Fairness, and Training Data Influence":
# Appendix F, 192 POS and 72 XNLI runs with mBERT. For GPUs. docs/evidence/papers.md lists where it departs from the paper.
name: rust2023-mbert
report: {paper: rust2023}

tasks:
  - name: pos
    data: pud # trains on fr it ja pt th tr zh, validates and tests on ar de es hi id ko ru
    learning_rates: [1e-6, 1e-5, 5e-5, 7e-5, 1e-4, 3e-4, 5e-4, 7e-4]
    training: {epochs: 10, batch_size: 96, warmup_steps: 50, evaluate_every: 100}
    privacy: {delta: 1e-4/7000}
    compression:
      corpora:
        - {name: ted2020, sentences: 3500}
        - {name: wikimatrix, sentences: 3500, languages: [fr, it, ja, pt, tr, zh]}
        - {name: tatoeba, sentences: 900, languages: [fr, it, ja, pt, tr, zh]}
  - name: xnli
    data: xnli # trains on bg es fr hi tr vi zh, validates and tests on ar de el ru sw th ur
    learning_rates: [3e-4, 4e-4, 5e-4]
    non_private_learning_rates: [9e-5, 1e-4, 2e-4]
    training: {epochs: 30, batch_size: 512, evaluate_every: 200}
    privacy: {delta: 1e-6}
    compression:
      corpora:
        - {name: ted2020, sentences: 3000}
        - {name: wikimatrix, sentences: 3500}

models: [google-bert/bert-base-multilingual-cased]
strategies: [full]
epsilons: [0.5, 0.7, 1, 3, 8, 15, 30, inf]
seeds: [1, 2, 3]

training: {max_length: 128, clip_norm: 0.1, adam_epsilon: 1e-6, weight_decay: 0.01}
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {accountant: rdp, randomness: seeded}
selection: {policy: top_runs, runs: 5}

compression: {layers: [8]}
# The held-out examples give the influence margin, which the paper defines but does not measure.
influence: {checkpoints: 3, every: 100, tuples: 1000, test_examples: 20}

# No model is kept once it is measured. To keep each cell's best five, write `drop_unselected_weights` instead.
compute: {drop_analysed_weights: true}
