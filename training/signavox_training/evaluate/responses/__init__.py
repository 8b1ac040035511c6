"""Evaluation of generated responses."""
