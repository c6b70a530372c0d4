# A few minutes on two cores. The data is a small bundled sample, model-written and model-labelled,
# so the numbers only show the workings.
name: demo

tasks:
  - name: pos
    data: sample-pos # trains on en, es and ru; de and fr are held out
    compression:
      layers: [0, 8]
      corpora: [{name: sample, sentences: 40}]
    retrieval_curve:
      corpus: {name: sample, sentences: 40}
      layer: 8
    influence: {checkpoints: 2, every: 5, tuples: 10, test_examples: 5, candidates: 60, top: 3}
  - name: nli
    data: sample-nli
    strategies: [head]
    learning_rates: [1e-2]
    seeds: [1]

models:
  - name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    label: MiniLM
strategies: [last6]
epsilons: [1, 8, inf]
learning_rates: [2e-3]
non_private_learning_rates: [5e-4]
seeds: [1, 2]

training: {steps: 20, batch_size: 64, warmup_steps: 2, evaluate_every: 5}
# Seeded noise makes the demo repeatable, and protects nothing. Leave it out for private data.
privacy: {delta: 1e-3, randomness: seeded}
compute: {threads: 1}
