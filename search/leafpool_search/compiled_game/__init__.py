"""Games as plain functions that Numba compiles. Declare `CompiledRules`."""
