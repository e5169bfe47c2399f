"""What a run found, and its views as JSON, CSV, terminal text and HTML."""
