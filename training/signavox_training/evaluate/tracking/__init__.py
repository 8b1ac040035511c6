"""Evaluation of the SMPL-X fit to landmarks."""
