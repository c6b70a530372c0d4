# A linear head on frozen BERT base, for the whole of EWT: with the batch of Senge et al. (2022), and with a larger one.
name: ewt
tasks:
  - {name: ewt, data: ewt}
  - name: ewt-large-batch
    data: ewt
    epsilons: [1]
    learning_rates: [1e-2]
    training: {epochs: 20, batch_size: 512}
models: [{name: google-bert/bert-base-uncased, label: BERT}]
strategies: [head]
epsilons: [1, 2, 5, inf]
learning_rates: [1e-3]
seeds: [1234, 6546, 78126]
training: {epochs: 10, batch_size: 32, max_length: 512, optimizer: adam, schedule: constant, evaluate_every: 1000}
privacy: {delta: 1e-5, accountant: rdp, randomness: seeded}
selection: {metric: macro_f1}
report: {paper: senge2022}
compute: {threads: 1}
