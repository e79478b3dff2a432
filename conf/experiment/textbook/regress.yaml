# @package _global_
# The adding task over 10 steps with a tanh RNN of 20 units.
defaults:
  - override /task: adding
  - override /model: rnn
  - override /blank@trainer: trainer
  - _self_

task:
  window: 10
  examples: 20000

model:
  hidden: 20

trainer:
  batch_size: 32
  epochs: 20
  lr: 0.005
