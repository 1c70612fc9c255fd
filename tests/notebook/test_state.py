import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from muralinpaint.notebook.pyramid import Pyramid
from muralinpaint.notebook.selection import select_polygon, select_stroke
from muralinpaint.notebook.state import Annotations, EditorState, Operation

SIZE = (149, 601)
PATHS = st.lists(
    st.tuples(st.floats(-30, 630), st.floats(-30, 180), st.floats(1, 40)), min_size=1, max_size=4
)
EDITS = st.tuples(st.sampled_from([select_stroke, select_polygon]), PATHS, st.integers(0, 2))


@given(st.lists(EDITS, max_size=5))
def test_undo_and_redo_revisit_every_state_at_every_level(edits):
    layer = Pyramid.from_zeros(SIZE, np.uint8)
    state, history = EditorState({"mask": layer}, Annotations(), None), [np.zeros(SIZE, np.uint8)]

    def assert_layer_equals(expected):
        expected_levels = Pyramid.from_array(expected).levels
        assert all(map(np.array_equal, layer.levels, expected_levels, strict=True))

    for select, path, value in edits:
        transforms = {"mask": lambda _, value=value: np.uint8(value)}
        if state.apply_operations([Operation(select(path, SIZE), transforms)]):
            history.append(layer.levels[0].copy())
    for expected in history[::-1]:
        assert_layer_equals(expected)
        state.undo()
    for expected in history:
        assert_layer_equals(expected)
        state.redo()


def test_new_edit_discards_redo():
    state = EditorState({}, Annotations(), None)
    state.apply_operations([], Annotations(paint_points=((1, 2),)))
    state.undo()
    state.apply_operations([], Annotations(paint_points=((3, 4),)))
    assert state.redo() is None and state.annotations.paint_points == ((3, 4),)
