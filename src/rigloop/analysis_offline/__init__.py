"""Analyses of finished sessions."""
