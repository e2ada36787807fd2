"""The programs that are measured. Each runs in its own process and its own environment."""
