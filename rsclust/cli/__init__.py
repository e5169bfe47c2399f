"""The click commands: they parse, delegate to the pipeline and print."""
