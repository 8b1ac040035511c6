"""Evaluation of sign recognition, motion and responses."""
