"""The errors that users catch."""


class DataError(ValueError):
    """The data, a formula or a file cannot be used as it is."""


class NotSeparableError(ValueError):
    """No hyperplane separates the classes within the slack that was allowed."""


class SeparationError(ValueError):
    """A hyperplane separates the classes, so the likelihood has no maximum."""
