# @package _global_
# Shakespeare's plays, character by character.
defaults:
  - language
  - _self_

task:
  name: shakespeare
  source: shakespeare
  tokens: char

trainer:
  lr: 0.013
  weight_decay: 0.22
  batch_size: 64
  epochs: 7
