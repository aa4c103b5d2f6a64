"""The consensus functions. Each takes a `ConsensusTask` and its options, and returns a label a unit."""
