"""Conversion of tables to what the engine computes on: scaled features, categorical codes and unique rows."""
