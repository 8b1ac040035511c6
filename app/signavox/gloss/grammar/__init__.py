"""Stages of the rule engine, which `signavox.gloss.rules` runs in order."""
