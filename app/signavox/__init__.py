"""SignaVox: conversation in American Sign Language with a 3D avatar."""
