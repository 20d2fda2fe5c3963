"""From the luminance that is wanted to the grey level that gives it."""

import numpy as np
from numpy.typing import NDArray

from rigloop.drivers.display.settings import ScreenSettings

TABLE_SIZE = 4096


def level_table(settings: ScreenSettings) -> NDArray[np.uint8]:
    """Grey levels, by the square root of luminance, which keeps the steps near black small.

    Luminance runs from 0, the screen's black, to 1, its white.
    """
    wanted = ((np.arange(TABLE_SIZE) + 0.5) / TABLE_SIZE) ** 2
    if settings.luminances is None:
        levels = 255 * wanted ** (1 / settings.gamma)
    else:
        measured_levels, measured = np.array(sorted(settings.luminances)).T
        measured = (measured - measured[0]) / (measured[-1] - measured[0])
        # Between measurements, follow the power law that fits them best.
        x, y = np.log(measured_levels[1:] / 255), np.log(measured[1:])
        power = (x @ x) / (x @ y)
        levels = np.interp(wanted**power, measured**power, measured_levels)
    table: NDArray[np.uint8] = np.rint(levels).astype(np.uint8)
    table[[0, -1]] = 0, 255
    return table


def grey_level(settings: ScreenSettings) -> int:
    return int(level_table(settings)[int(0.5**0.5 * TABLE_SIZE)])
