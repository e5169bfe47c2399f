"""Class maps and accuracy reports from satellite imagery."""
