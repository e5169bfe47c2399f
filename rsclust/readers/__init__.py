"""Each kind of input, described as items. Nothing here builds a scene."""
