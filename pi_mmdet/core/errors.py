"""The error that users are meant to read."""


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the record and the fix.

    Commands print it without a traceback and exit with status 2.
    """
