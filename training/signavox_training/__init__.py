"""Offline pipeline that builds lexicons and corpora, and trains and evaluates the models."""
