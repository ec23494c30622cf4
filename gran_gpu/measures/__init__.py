"""Uncertainty, approximation and entropy measures: O(n) arithmetic on what the engine returns."""
