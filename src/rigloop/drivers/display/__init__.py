"""The screen: its interface, its headless twin, PsychoPy, and the part that times them."""
