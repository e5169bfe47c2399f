"""PolSAR products."""
