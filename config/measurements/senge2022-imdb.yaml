# IMDb with `head` at the settings of Senge et al. (2022), on 2,000 reviews and with a small encoder.
name: senge2022-imdb
report: {paper: senge2022}

tasks: [{name: imdb, data: imdb, limit: {train: 2000, validation: 300, test: 700}}]
models: [{name: sentence-transformers/all-MiniLM-L6-v2, label: MiniLM}]
strategies: [head]
epsilons: [1, 2, 5, inf]
learning_rates: [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]
seeds: [1234, 6546, 78126]

training: {epochs: 30, batch_size: 32, max_length: 512, optimizer: adam, schedule: constant, clip_norm: 1, keep: best}
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {delta: 1e-5, accountant: rdp, randomness: seeded}
selection: {metric: macro_f1, tune_at: 1, tune_seeds: 1}
references: false
compute: {threads: 1}
