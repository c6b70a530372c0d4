# tatoeba with mBERT, of which Rust and Søgaard (2023) measure only layer 8.
name: tatoeba-mbert
tasks: [{name: pos, data: sample-pos}]
models: [google-bert/bert-base-multilingual-cased]
strategies: [head]
epsilons: [inf]
learning_rates: [1e-3]
training: {steps: 1}
privacy: {randomness: seeded}
compression:
  layers: [8]
  corpora: [{name: tatoeba, sentences: 900, sampling: first, languages: [fr, it, ja, pt, tr, zh]}]
