"""What `rigloop check` does: it tries the task, connects to the rig, and calibrates it."""
