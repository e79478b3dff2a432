# @package _global_
# Your own series → their next values. Give task.path and task.horizon.
task:
  name: forecast
  kind: forecast

model:
  cell: gru
  hidden: 96
  embedding: 64
  dropout: 0.2
  input_dropout: 0.2
  head: mlp
  autoregression: true

trainer:
  optimizer: adamw
  schedule: cosine
  lr: 0.005
  weight_decay: 0.01
  batch_size: 128
  min_steps: 500
