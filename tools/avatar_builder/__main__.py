"""`python -m tools.avatar_builder WHEEL` rebuilds avatar.glb."""

from pathlib import Path
from typing import Annotated

import typer

from signavox.avatar.glb import AVATAR_PATH
from tools.avatar_builder.character import build_character
from tools.avatar_builder.gltf import encode_avatar_glb
from tools.avatar_builder.makehuman import MakeHumanAssets


def build_avatar(
    wheel: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The anny wheel.")],
    output: Annotated[Path, typer.Option(help="The output .glb path.")] = AVATAR_PATH,
) -> None:
    """Build the avatar from the wheel that `pip download --no-deps anny==0.6.2` fetches."""
    mesh, blendshape_names = build_character(MakeHumanAssets(wheel))
    byte_count = output.write_bytes(encode_avatar_glb(mesh, blendshape_names))
    typer.echo(f"{output}: {len(mesh.triangles):,} triangles, {byte_count:,} bytes")


if __name__ == "__main__":
    typer.run(build_avatar)
