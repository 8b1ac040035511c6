"""Detection and removal of collisions of the arms with the head, the torso and each other."""
