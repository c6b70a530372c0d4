# A few minutes on two cores. The data is a bundled sample of messages to a hotel, model-written and model-labelled,
# so the numbers only show the workings. Both tasks train on English and Spanish, and are scored on German and French.
name: demo

tasks:
  - name: intents
    data: sample-intents
    seeds: [1, 2]
    training: {pooling: mean, head_start: labels}
  - name: slots
    data: sample-slots
    limit: {train: 300}
    training: {head_start: zero}
    models:
      - name: &model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
        label: frozen
        layers: 4
        training: {clip_norm: 0.3}
      - name: *model # trains its top layer too, so that there is compression and influence to measure
        label: tuned
        layers: 4
        strategies: [last1]
        epsilons: [8, inf]
        learning_rates: [2e-2]
        non_private_learning_rates: [6e-3]
        training: {steps: 20, batch_size: 200, evaluate_every: 10}
        references: false
        compression:
          layers: [4]
          corpora: [{name: sample, sentences: 40}]
        influence: {checkpoints: 2, every: 10, tuples: 10, test_examples: 5, candidates: 60, top: 3}

models: [{name: *model, label: MiniLM}]
# A linear head on the frozen encoder, with settings that need no tuning.
strategies: [head]
learning_rates: [auto]
epsilons: [1, 8, inf]
training:
  optimizer: auto
  batch_size: auto
  steps: auto
  evaluate_every: 20
  dropout: 0
  feature_length: 8
  centring: 0.03
  max_length: 64
# Seeded noise makes the demo repeatable, and protects nothing. Leave it out for private data.
privacy: {randomness: seeded}
compute: {threads: 1}
