"""Population activity on a baseline and a treatment day (Horno 2024, section 2.5)."""

from rigloop.analysis_offline.compare.bootstrap import hierarchical_bootstrap, p_boot
from rigloop.analysis_offline.compare.days import Pair, compare_days
from rigloop.analysis_offline.compare.page import VERDICT, compare_page
from rigloop.analysis_offline.compare.retinotopy import phase_maps
from rigloop.analysis_offline.compare.sessions import read_imaged

__all__ = [
    "VERDICT",
    "Pair",
    "compare_days",
    "compare_page",
    "hierarchical_bootstrap",
    "p_boot",
    "phase_maps",
    "read_imaged",
]
