"""Plain typed containers. Every coordinate is RAS+ millimetres."""
