"""Read, sample, fit, apply, assess: the only layer that joins the others."""
