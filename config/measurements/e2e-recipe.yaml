# `e2e` with the automatic learning rate, twice the batch and beam search.
name: e2e-recipe

tasks: [{name: e2e, data: e2e-small}]
models: [distilbert/distilgpt2]
strategies: [lora]
epsilons: [8]
learning_rates: [auto]

training: {steps: 80, batch_size: 128, evaluate_at: [80], dropout: 0, max_length: 160, max_new_tokens: 64, beams: 4}
# The data is public, so the noise may be seeded and the runs repeatable.
privacy: {randomness: seeded}
selection: {metric: bleu}
references: false
compute: {threads: 1}
