"""Speed and accuracy against peers. Run all with ``python -m benchmarks``."""
