"""The control plane under the benchmark, and the load that is put on it."""
