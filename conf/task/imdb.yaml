# @package _global_
# Film reviews, positive or negative.
defaults:
  - classify
  - _self_

task:
  name: imdb
  source: imdb
  tokens: word

trainer:
  epochs: 2
