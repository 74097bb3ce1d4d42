# Self-play with the ISMCTS design's constants, spelled out so that no change of a default alters it.
#   leafpool selfplay --config cabt_selfplay.yaml --deck deck.csv --out runs/games
#   leafpool train --config cabt_selfplay.yaml --deck deck.csv --out runs/cabt
game: cabt
start: '{"progress": "prizes"}'

algorithm: ismcts
determinizations: 8
simulations: 64
root-selection: gumbel_sequential_halving
gumbel-scope: root
gumbel-value-scale: 0.1
gumbel-maxvisit-init: 50.0
gumbel-min-q-range: 0.05
gumbel-fallback-policy: marked_fallback
reuse-root-states: false
policy-target: gumbel_completed_q
gumbel-scale: 1.0
fixed-hidden: false # With true, the targets are an oracle's, which searches the true cards.
games: 64

train:
  rounds: 25
  steps: 100
  window: 4
  # A search sees few of a game's decisions, so the value also learns from the result.
  outcome-weight: 0.5
  td-lambda: 0.9
  auxiliary-weight: 1 # This is the weight of the prize head's loss.
