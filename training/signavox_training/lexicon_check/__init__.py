"""Validation of written signs against recordings and anatomy (docs/lexicon.md#checking-signs)."""
