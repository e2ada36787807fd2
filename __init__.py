"""client-go for Python."""
