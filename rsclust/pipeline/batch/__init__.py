"""Many scenes into one folder, under one model."""
