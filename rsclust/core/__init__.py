"""Plain values and settings that every layer shares."""
