"""Scored behaviour as sequences (Horno 2024, section 3.5)."""

from rigloop.analysis_offline.sequences.analysis import analyse_sequences, summary
from rigloop.analysis_offline.sequences.bouts import Bouts, Selection, read_bouts
from rigloop.analysis_offline.sequences.page import sequences_page

__all__ = ["Bouts", "Selection", "analyse_sequences", "read_bouts", "sequences_page", "summary"]
