# @package _global_
# The last 80 words of a review with a two-layer tanh RNN.
defaults:
  - override /task: imdb
  - override /model: rnn
  - override /blank@trainer: trainer
  - _self_

task:
  lowercase: true
  vocab_size: 10000
  max_len: 80
  keep: tail

model:
  hidden: 64
  layers: 2
  embedding: 100
  dropout: 0.2
  init: orthogonal

trainer:
  batch_size: 128
  epochs: 4
  lr: 0.001
  schedule: cosine
