# A linear tagger on one layer, on the English Web Treebank, with a multilingual MiniLM and with BERT base.
name: ewt

tasks:
  - {name: ewt, data: ewt, epsilons: [1], seeds: [1, 2, 3]}
  - {name: ewt-plain, data: ewt, epsilons: [inf], references: false} # full batches from zero leave nothing to a seed
models:
  - {name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2, label: MiniLM-6, layers: 6}
  - {name: google-bert/bert-base-uncased, label: BERT-6, layers: 6}
strategies: [head]
learning_rates: [auto]

training:
  optimizer: auto
  batch_size: auto
  steps: auto
  evaluate_every: 100
  dropout: 0
  feature_length: 8
  centring: 0.03
  head_start: zero
  max_length: 512
  clip_norm: 0.3
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-5, randomness: seeded}
selection: {metric: macro_f1}
compute: {threads: 1}
