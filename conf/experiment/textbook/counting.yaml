# @package _global_
# Counting with a plain tanh RNN.
defaults:
  - override /task: counting
  - override /model: rnn
  - override /blank@trainer: trainer
  - _self_

task:
  val_max: 20
  test_max: 20
  examples: 4000

model:
  hidden: 8
  init: orthogonal
  embedding: ${model.hidden}

trainer:
  batch_size: 4
  epochs: 50
  lr: 0.001
  schedule: cosine
