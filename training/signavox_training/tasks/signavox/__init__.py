"""Training of the SignaVox conversation model, with and without planning."""
