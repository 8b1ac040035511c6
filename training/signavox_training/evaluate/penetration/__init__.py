"""Self-penetration of composed signing, measured on the avatar's skinned mesh."""
