# verdict-batch32 with large batches, chosen on validation together with the learning rate.
name: verdict-tuned
report: {paper: senge2022}

tasks:
  - {name: gum, data: gum}
  - {name: wikiann, data: wikiann, limit: {validation: 2000, test: 5000}}
  - {name: snli, data: snli, limit: {train: 33000, validation: 2000, test: 5000}}

models: [{name: google/bert_uncased_L-2_H-128_A-2, label: BERT-tiny}]
strategies: [head, encoder]
epsilons: [1, 5]
learning_rates: [1e-1, 3e-2, 1e-2, 3e-3, 1e-3]
variants: {batch256: {batch_size: 256}, batch2048: {batch_size: 2048}}
seeds: [1234, 6546, 78126, 51778, 8672]

training: {epochs: 2, max_length: 256, optimizer: adam, schedule: constant, clip_norm: 1, keep: best}
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-5, accountant: rdp, randomness: seeded}
selection: {metric: macro_f1, tune_at: 1, tune_seeds: 1}
references: false
compute: {threads: 1}
