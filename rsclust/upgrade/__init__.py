"""What earlier releases wrote, as this one needs it."""
