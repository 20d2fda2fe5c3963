"""Export to Neurodata Without Borders, through pynwb."""

from rigloop.analysis_offline.nwb.file import export_nwb

__all__ = ["export_nwb"]
