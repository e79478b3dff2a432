# @package _global_
# Chinese news titles from Toutiao, in 15 classes.
defaults:
  - classify
  - _self_

task:
  name: news
  source: toutiao
  tokens: char
  mapping: {  # a file may give a label by its number, the publisher's code or the publisher's name
    '0': story, '100': story, news_story: story,
    '1': culture, '101': culture, news_culture: culture,
    '2': entertainment, '102': entertainment, news_entertainment: entertainment,
    '3': sports, '103': sports, news_sports: sports,
    '4': finance, '104': finance, news_finance: finance,
    '5': house, '106': house, news_house: house,
    '6': car, '107': car, news_car: car,
    '7': edu, '108': edu, news_edu: edu,
    '8': tech, '109': tech, news_tech: tech,
    '9': military, '110': military, news_military: military,
    '10': travel, '112': travel, news_travel: travel,
    '11': world, '113': world, news_world: world,
    '12': stock, '114': stock,
    '13': agriculture, '115': agriculture, news_agriculture: agriculture,
    '14': game, '116': game, news_game: game,
  }

model:
  embedding: 64
  bigrams: 50000
  input_dropout: 0.7
  ngrams: 2

trainer:
  batch_size: 128
  min_steps: 1300
  lr: 0.01
