"""STAC Items."""
