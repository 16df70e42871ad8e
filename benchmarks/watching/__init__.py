"""The parts of benchmarks/watch.py."""
