"""Files of every format, read and written without regard to what they show."""
