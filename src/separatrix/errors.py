"""The errors that users catch."""


class DataError(ValueError):
    """The data, a formula or a file cannot be used as it is."""


class NotSeparableError(ValueError):
    """No hyperplane separates the classes within the slack that was allowed."""


class SeparationError(ValueError):
    """A hyperplane separates the classes, so the likelihood has no maximum."""


class SeparationWarning(UserWarning):
    """Some rows are predicted perfectly, so some terms have no finite estimate."""


class AliasingWarning(UserWarning):
    """Some columns repeat what earlier columns say, so they get no estimate."""
