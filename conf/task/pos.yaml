# @package _global_
# English parts of speech, from the Universal Dependencies EWT treebank.
defaults:
  - tag
  - _self_

task:
  name: pos
  source: ewt
