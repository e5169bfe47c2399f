"""The sample, the training labels, the call of a method and the check of its fit."""
