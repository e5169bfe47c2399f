"""The search for undeclared fill and empty bands."""
