import numpy as np

from muralinpaint.evaluation.example_grid import make_image_grid


def test_cells_keep_their_proportions_and_repeated_labels_are_drawn_once():
    red, blue = (np.full((10, 20, 3), color, np.uint8) for color in ((255, 0, 0), (0, 0, 255)))
    row = {"a": red, "b": blue}
    repeated = np.asarray(make_image_grid([row, row], 80))
    relabeled = np.asarray(make_image_grid([row, {"c": red, "d": blue}], 80))
    assert [(repeated == each[0, 0]).all(2).sum() for each in (red, blue)] == [2 * 80 * 40] * 2
    assert len(relabeled) - len(repeated) == 26
