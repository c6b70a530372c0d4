# Does one strategy win everywhere, under the protocol of Senge et al. (2022)? It has their batch, rates, seeds and
# selection, with two epochs of a two-layer BERT, for which `last2` is `encoder`.
name: verdict-batch32
report: {paper: senge2022}

tasks:
  - {name: gum, data: gum}
  - {name: wikiann, data: wikiann, limit: {validation: 2000, test: 5000}}
  - {name: snli, data: snli, limit: {train: 33000, validation: 2000, test: 5000}}

models: [{name: google/bert_uncased_L-2_H-128_A-2, label: BERT-tiny}]
strategies: [head, encoder]
epsilons: [1, 5]
learning_rates: [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]
seeds: [1234, 6546, 78126, 51778, 8672]

training: {epochs: 2, batch_size: 32, max_length: 256, optimizer: adam, schedule: constant, clip_norm: 1, keep: best}
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-5, accountant: rdp, randomness: seeded}
selection: {metric: macro_f1, tune_at: 1, tune_seeds: 1}
references: false
compute: {threads: 1}
