# XNLI with a trained layer, so that compression can change: the eighth, which Rust and Søgaard (2023) measure.
name: xnli-layer8
report: {paper: rust2023}

tasks:
  - name: xnli
    data: xnli
    limit: {validation: 1000, test: 1000}

models: [{name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2, label: MiniLM, layers: 8}]
strategies: [last1]
epsilons: [1, 8, inf]
learning_rates: [auto]
seeds: [1, 2, 3]

training:
  {optimizer: auto, epochs: 1, batch_size: 256, dropout: 0, pooling: mean, feature_length: 8, centring: 0.03, head_start: zero}
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-6, accountant: rdp, randomness: seeded}
references: false
compression: {layers: [8], corpora: [{name: ntrex, sentences: 200}]}
compute: {threads: 1}
