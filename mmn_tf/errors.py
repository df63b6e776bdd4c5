"""The exception for invalid input."""


class UserError(ValueError):
    """An error in a user's file, argument or environment. Each line of the message has one location and its cause."""
