# @package _global_
# A character model with a tanh RNN. Try task.sampling=random, and model.cell=gru or lstm.
defaults:
  - override /task: shakespeare
  - override /model: rnn
  - override /blank@trainer: trainer
  - _self_

task:
  window: 35
  sampling: sequential
  vocab_size: 10000

model:
  hidden: 256

trainer:
  batch_size: 32
  epochs: 4
  lr: 0.002
  clip_by: value
