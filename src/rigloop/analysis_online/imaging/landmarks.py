"""Tells a jump of the field from a cell that lights up.

In a sparse field, one bright transient can correlate best with another cell of the reference. But
the rest of the field is then still in place, which shows when each edge has one vote.
"""

from math import dist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop.analysis_online.imaging.placement import EDGE_PX

JUMP_PX = 4.0
VOTES = 400
STRONG = 6
"""An edge so many times the median difference is no noise."""
CLEAR_MAJORITY = 0.65
VALLEY = 0.15
ALONG_THE_WAY = np.array([[1 / 3], [1 / 2], [1]])
NEARBY_PX = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)])


class Landmarks:
    """Pairs of pixels across the reference's edges, each with a brighter and a darker side."""

    def __init__(self, reference: NDArray[Any]) -> None:
        self._strides = np.array([reference.shape[1], 1])
        index, flat = np.arange(reference.size).reshape(reference.shape), reference.ravel()
        first = np.concatenate([index[:-EDGE_PX], index[:, :-EDGE_PX]], axis=None)
        second = np.concatenate([index[EDGE_PX:], index[:, EDGE_PX:]], axis=None)
        rise = flat[second] - flat[first]
        size = np.abs(rise)
        least = min(STRONG * np.median(size), np.quantile(size, max(0, 1 - VOTES / len(size))))
        strong = np.flatnonzero(size > least)
        chosen = strong[:: len(strong) // VOTES + 1]
        pairs = np.array([first[chosen], second[chosen]])
        self._darker, self._brighter = np.where(rise[chosen] > 0, pairs, pairs[::-1])
        self._last_px = (0.0, 0.0)

    def check(self, frame: NDArray[Any], shift_px: tuple[float, float]) -> tuple[float, float]:
        """`shift_px`, unless it is a jump and the field is plainly still where it last was."""
        if dist(shift_px, self._last_px) > JUMP_PX and len(self._darker):
            near_px = self._last_px + NEARBY_PX
            way_px = self._last_px + ALONG_THE_WAY * np.subtract(shift_px, self._last_px)
            near, way = self._votes(frame, near_px), self._votes(frame, way_px)
            # With no valley on the way, the two places are on one broad peak.
            if near.max() >= max(CLEAR_MAJORITY, way[-1], way[:-1].min() + VALLEY):
                dy, dx = near_px[near.argmax()].tolist()
                shift_px = dy, dx
        self._last_px = shift_px
        return shift_px

    def _votes(self, frame: NDArray[Any], shifts_px: NDArray[Any]) -> NDArray[Any]:
        """For each shift, the share of the edges that the frame has the right way round."""
        steps = (np.rint(shifts_px).astype(np.intp) @ self._strides)[:, None]
        darker = frame.take(self._darker + steps, mode="clip")
        return np.asarray((frame.take(self._brighter + steps, mode="clip") > darker).mean(axis=1))
