"""Finds the faults in a game's rules by playing seeded random games.

`registration` refuses a game that changes its states, and `thorough` is `leafpool check`. Each
check is written against `Rules`, and `compiled_rules` presents a compiled game as those.
"""
