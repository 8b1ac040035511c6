"""The built-in avatar's glTF asset and mesh, the optional SMPL-X mesh, and a software renderer."""
