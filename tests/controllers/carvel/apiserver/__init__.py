"""A package, so that the control plane of these tests stops when they are done."""
