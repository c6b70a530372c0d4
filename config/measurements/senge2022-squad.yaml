# Does private training on SQuAD 2.0 end in a model that answers nothing, as in Senge et al. (2022)?
name: senge2022-squad
report: {paper: senge2022}

tasks: [{name: squad2, data: squad2, limit: {train: 1500, validation: 200, test: 600}}]

models:
  # Their settings, for fewer epochs.
  - name: sentence-transformers/all-MiniLM-L6-v2
    label: MiniLM
    strategies: [head]
    learning_rates: [1e-1, 1e-2, 1e-3, 1e-4]
    training: &theirs {epochs: 5, batch_size: 32, optimizer: adam, schedule: constant, keep: best, max_length: 256, stride: 128}
  - name: sentence-transformers/all-MiniLM-L6-v2
    label: MiniLM-last2
    strategies: [last2]
    epsilons: [1, inf]
    learning_rates: [1e-3]
    seeds: [1234]
    training: {<<: *theirs, epochs: 1}
  # What `dpsweep init` writes: a model that answers questions already.
  - name: distilbert/distilbert-base-cased-distilled-squad
    label: default
    head: true
    strategies: [head]
    learning_rates: [auto]
    training: {optimizer: auto, batch_size: auto, steps: auto, evaluate_every: 100, max_length: 384}
epsilons: [1, 8, inf]
seeds: [1234, 6546, 78126]

# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-5, accountant: rdp, randomness: seeded}
selection: {metric: token_f1, tune_seeds: 1}
compute: {threads: 1}
