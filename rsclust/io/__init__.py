"""Scenes, labels and safe output: everything that touches geodata files."""
