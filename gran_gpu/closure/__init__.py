"""Composition, transitive closure and hierarchies."""
