"""Dialogue specifications in TOML, and training examples sampled from them."""
