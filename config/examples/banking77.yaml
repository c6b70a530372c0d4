# What privacy costs an intent classifier: a linear head on the last layer, on Banking77 (Casanueva et al. 2020).
name: banking77

tasks: [{name: banking77, data: banking77}]
models: [{name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2, label: MiniLM}]
strategies: [head]
learning_rates: [auto]
epsilons: [1, 8, inf]
seeds: [1, 2, 3]

training:
  optimizer: auto
  batch_size: auto
  steps: auto
  evaluate_every: 20
  dropout: 0
  pooling: mean
  feature_length: 8
  centring: 0.03
  head_start: labels
  max_length: 64
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-5, randomness: seeded}
compute: {threads: 1}
