"""The one error that users are meant to read."""


class DerainError(Exception):
    """A fault in the input or the set-up. Its message is one line that names the file or value and the cause."""
