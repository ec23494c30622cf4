"""Helpers that every layer shares. They know nothing about engines, tables or relations."""
