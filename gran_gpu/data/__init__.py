"""Tables: their attributes, targets and weights, and where they come from."""
