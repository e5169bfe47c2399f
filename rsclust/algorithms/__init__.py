"""One method a module: a sample and settings in, a rule and diagnostics out."""
