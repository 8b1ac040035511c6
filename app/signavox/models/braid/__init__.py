"""BRAID's denoiser and duration predictors."""
