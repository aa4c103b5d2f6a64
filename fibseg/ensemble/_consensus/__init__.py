"""The consensus functions. Each takes a task and its options, and labels the units."""
