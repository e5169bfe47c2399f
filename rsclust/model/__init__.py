"""The feature recipe, the decision rules and the model file."""
