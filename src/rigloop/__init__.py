"""Closed-loop experiments on mouse rigs."""
