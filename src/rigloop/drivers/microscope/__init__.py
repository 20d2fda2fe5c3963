"""Microscopes: ScanImage, recordings that are played back, and the virtual cortex."""
