# @package _global_
# Fashion-MNIST with a two-layer ReLU RNN.
defaults:
  - override /task: image
  - override /model: rnn
  - override /blank@trainer: trainer
  - _self_

model:
  cell: relu
  layers: 2
  head: mlp
  init: orthogonal

trainer:
  batch_size: 64
  epochs: 5
  lr: 0.001
  schedule: cosine
