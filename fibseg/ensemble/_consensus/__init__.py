"""The consensus functions. Each takes a `Task` and its options, and returns a label a unit."""
