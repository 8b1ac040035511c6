"""Training BRAID's duration predictors and denoiser."""
