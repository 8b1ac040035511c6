"""Discriminative tuning of written signs, by gradient descent through a sign classifier."""
