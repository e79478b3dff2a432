# @package _global_
# hellolele → hollololo with a cell of 4 units.
defaults:
  - override /task: char-transduce
  - override /model: rnn
  - override /blank@trainer: trainer
  - _self_

task:
  name: hello
  source: hello

model:
  hidden: 4
  head: none
  engine: loop

trainer:
  batch_size: 1
  epochs: 30
  lr: 0.1
  clip: null
