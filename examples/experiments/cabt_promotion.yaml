# Promotion, with the design's constants. The status is 0 only if the first network earns it.
#   leafpool match --config cabt_promotion.yaml --deck deck.csv cabt new.safetensors best.safetensors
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
  games: 200
  seed: 1
  min-score: 0.55
