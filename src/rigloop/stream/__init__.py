"""Publishing and subscribing to a live session over ZeroMQ."""
