"""Expected failures. Each message is one sentence: the file, the cause and the remedy."""


class RsclustError(Exception):
    """The run failed."""

    exit_status = 1


class InputError(RsclustError):
    """The input or the options are at fault."""

    exit_status = 2


class EmptySceneError(InputError):
    """There is no valid pixel to work on."""


class LabelsMissError(InputError):
    """No label lies on the scene, which in a batch is no fault of that scene."""
