import numpy as np
import pytest

from rigloop.analysis_online import gdsi, gosi
from rigloop.core.errors import BadInput

DIRECTIONS_DEG = np.arange(0, 360, 45)


def test_selectivity_of_textbook_cells():
    angle = np.deg2rad(DIRECTIONS_DEG - 20)
    cells = [
        [0, 3, 0, 0, 0, 0, 0, 0],
        [0, 3, 0, 0, 0, 3, 0, 0],
        [2] * 8,
        1 + 0.8 * np.cos(2 * angle),
        1 + 0.6 * np.cos(angle),
        [0] * 8,
        [np.nan, *[1] * 7],
    ]
    nan = np.nan
    np.testing.assert_allclose(gosi(cells, DIRECTIONS_DEG), [1, 1, 0, 0.4, 0, nan, nan], atol=1e-12)
    np.testing.assert_allclose(gdsi(cells, DIRECTIONS_DEG), [1, 0, 0, 0, 0.3, nan, nan], atol=1e-12)


@pytest.mark.parametrize(
    ("responses", "directions_deg", "cause"),
    [
        (np.ones((8, 3)), DIRECTIONS_DEG, "cells × directions"),
        ([[1, -1]], [0, 90], "deconvolved"),
        ([[1, 1]], [0, np.nan], "blank trials"),
        ([[1, 1], [1]], [0, 90], "different lengths"),
    ],
)
def test_mistakes_are_named(responses, directions_deg, cause):
    with pytest.raises(BadInput, match=cause):
        gosi(responses, directions_deg)
