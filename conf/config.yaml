# Later entries take precedence. `rnnlab train --help` lists the keys, and src/rnnlab/config/sections/ declares their defaults.
defaults:
  - _self_
  - task: counting
  - blank@model: null  # filled in when a model is chosen, to reset the task's own
  - blank@trainer: null
  - model: null
  - trainer: null
  - experiment: null
