"""Schemas, the loader, and the shipped rig and experiment files."""
