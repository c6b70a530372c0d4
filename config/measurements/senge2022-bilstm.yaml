# The BiLSTM of Senge et al. (2022) on two tagging sets, for a few epochs, with random word vectors in place of GloVe.
name: senge2022-bilstm
report: {paper: senge2022}

tasks:
  - {name: gum, data: gum, strategies: [encoder], training: {epochs: 2, lstm_size: 128}}
  - name: wikiann
    data: wikiann
    strategies: [full]
    limit: {train: 5000, validation: 500, test: 2000}
    training: {epochs: 1, lstm_size: 384}

models: [bilstm]
epsilons: [1, inf]
learning_rates: [1e-2, 1e-3]
seeds: [1234]

training: {batch_size: 32, max_length: 512, optimizer: adam, schedule: constant, clip_norm: 1, keep: best}
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-5, accountant: rdp, randomness: seeded}
selection: {metric: macro_f1}
references: false
compute: {threads: 1}
