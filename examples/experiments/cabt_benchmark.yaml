# The fixed benchmark: a network against the same search without one, with the design's constants.
#   leafpool match --config cabt_benchmark.yaml --deck deck.csv cabt runs/cabt/model.safetensors uniform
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

match:
  games: 400
  seed: 0
