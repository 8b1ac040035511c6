"""Evaluation of composed signing against real continuous signing."""
