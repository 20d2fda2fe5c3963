"""Time, events, ports, tasks and the engine. No I/O."""
