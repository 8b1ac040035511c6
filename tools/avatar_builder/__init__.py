"""Builds the avatar from the CC0 MakeHuman assets in the `anny` wheel."""
