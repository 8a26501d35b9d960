"""Draws small JAX programs, and holds their lowered and bufferized StableHLO against XLA."""
