"""One module per device, each with a simulated twin behind the same interface."""
