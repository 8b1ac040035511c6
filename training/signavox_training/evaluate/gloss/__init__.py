"""Evaluation of English-to-gloss translation."""
