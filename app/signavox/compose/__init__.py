"""Composition of gloss sequences into continuous signing."""
