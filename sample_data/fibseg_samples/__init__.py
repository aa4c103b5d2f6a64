"""Sample data: a phantom, toy sets and real data."""
