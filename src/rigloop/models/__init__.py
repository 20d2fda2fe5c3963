"""Virtual animals and the virtual cortex. No I/O."""
