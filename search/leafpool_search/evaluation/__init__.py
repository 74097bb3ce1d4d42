"""What searches ask of a network: packed inputs, evaluations, and a cache for them."""
