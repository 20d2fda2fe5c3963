"""Sample-by-sample analyses that use only the past. No I/O."""
