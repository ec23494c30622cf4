"""Searches for reducts: greedy ones over any criterion, and exact ones over discernibility sets."""
