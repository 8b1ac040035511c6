"""One trainer for each model, and their export to a bundle."""
