"""Legibility of written signs to a classifier of real signers."""
