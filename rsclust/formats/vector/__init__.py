"""Vector files and tables."""
