import numpy as np
import pytest
from PIL import Image

from signavox.cli.motion_files import draw_key_frames
from signavox.errors import SignavoxError


def test_each_sign_is_a_row_of_front_and_side_views(tmp_path):
    (tmp_path / "custom.signs").write_text("format 1\nCUSTOM\n  right 5 up/out at spelling")
    draw_key_frames(["hello", "21", "fs-ab", "CUSTOM"], tmp_path / "signs.png", [tmp_path])
    rows = np.split(np.array(Image.open(tmp_path / "signs.png")), 4)
    cells = [cell[30:] for row in rows for cell in np.split(row, 4, axis=1)]
    distinct_cells = {cell.tobytes() for cell in cells if cell.std() > 10}
    assert len(distinct_cells) == 3 * 4 + 2


@pytest.mark.parametrize(
    ("gloss", "name", "message"),
    [("NO-SUCH", "a.png", "no sign"), ("fs-A", "a.what", "Cannot write"), ("7", "no/a.png", "Can")],
)
def test_invalid_gloss_or_output_path_is_reported(tmp_path, gloss, name, message):
    with pytest.raises(SignavoxError, match=message):
        draw_key_frames([gloss], tmp_path / name)
