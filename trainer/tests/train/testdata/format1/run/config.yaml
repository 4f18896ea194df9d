env:
  dialect: paper
seed: 7
trainer:
  device: cpu
  learning_rate: 0.001
  model: model
  threads: 1
