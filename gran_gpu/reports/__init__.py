"""Results as sentences and short tables, for the terminal and for notebooks."""
