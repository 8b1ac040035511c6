"""SignaVox, the model that generates responses block by block."""
