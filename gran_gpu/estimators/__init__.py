"""scikit-learn estimators: thin shells over the public functions."""
