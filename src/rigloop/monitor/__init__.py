"""Terminal and browser views. They only subscribe and send commands."""
