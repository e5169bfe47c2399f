"""The steps that make what a rule sees from a block of pixels."""
