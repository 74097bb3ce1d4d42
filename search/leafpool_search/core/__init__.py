"""What every algorithm shares: games, jobs, the life cycle of a search, and its result."""
