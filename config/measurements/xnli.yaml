# XNLI across languages as in Rust and Søgaard (2023), with the head that `dpsweep init` writes for pairs of texts.
name: xnli
report: {paper: rust2023}

tasks:
  - name: xnli
    data: xnli # trains on bg es fr hi tr vi zh, validates and tests on ar de el ru sw th ur
    limit: {validation: 1000, test: 1000}

models: [{name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2, label: MiniLM}]
strategies: [head]
epsilons: [1, 8, inf]
learning_rates: [auto]
seeds: [1, 2, 3, 4, 5]

training:
  optimizer: auto
  batch_size: auto
  steps: auto
  evaluate_every: 1000
  dropout: 0
  features: mixed
  pooling: mean
  pairs: apart
  feature_length: 8
  centring: 0.03
  head_start: zero
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-6, accountant: rdp, randomness: seeded}
references: false
compute: {threads: 1}
