# @package _global_
# Toutiao titles, one-hot, with a two-layer ReLU RNN.
defaults:
  - override /task: news
  - override /model: rnn
  - override /blank@trainer: trainer
  - _self_

task:
  lowercase: false
  max_len: null
  keep: head
  whitespace: false
  vocab_size: 2000

model:
  cell: relu
  layers: 2
  head: mlp
  pooling: mean

trainer:
  batch_size: 128
  epochs: 5
  lr: 0.005
  schedule: cosine
