"""Joins a rig file, an experiment and a clock into a running session."""
