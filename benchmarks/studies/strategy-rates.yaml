# The rate `auto` of the strategies that train the encoder, between a third of it and three times as much.
name: strategy-rates

tasks:
  - {name: head, data: wikiann, strategies: [head], learning_rates: [auto], limit: &few {train: 1000, validation: 1000, test: 1000}}
  - {name: lora, data: wikiann, strategies: [lora], learning_rates: [1e-3, auto, 1e-2], limit: *few}
  - {name: last2, data: wikiann, strategies: [last2], learning_rates: [3e-4, auto, 3e-3], limit: *few}
  - {name: full, data: wikiann, strategies: [full], learning_rates: [1.5e-4, auto, 1.5e-3], limit: *few}
models: [{name: sentence-transformers/all-MiniLM-L6-v2, label: MiniLM}]
epsilons: [8, inf]
non_private_learning_rates: [auto]
references: false

# As `dpsweep init` writes them for tagging.
training:
  {optimizer: auto, batch_size: auto, steps: auto, evaluate_every: 100, dropout: 0, feature_length: 8, centring: 0.03, head_start: zero, clip_norm: 0.3}
privacy: {randomness: seeded}
compute: {threads: 1}
