"""What stands in for the rig and the animal in a rehearsal."""
