"""Measures kubeloop and its peers against one real API server. README.md gives the method."""
