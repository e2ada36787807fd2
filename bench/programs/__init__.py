"""Benchmarks of the bundled programs. Each is a module to run with `python -m`."""
