"""Prediction: rules, fuzzy-rough neighbor models, and the quality of labels."""
