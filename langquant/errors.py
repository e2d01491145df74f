"""The one family of errors that users see. Each gives a cause and a next step.

Errors, notices and stored failures name an option as Python does, between backticks: `num_ctx=`, or with its value,
`updater='rules'`. The command line respells these as its flags.
"""


class LangQuantError(Exception):
    """Something went wrong that the user can act on: `message` is the cause, `hint` the next step."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class ModelError(LangQuantError):
    """A model could not be reached, or its answer could not be used."""

    #: The HTTP status of the server's refusal, or 0; and its own words, whole. They may quote the request, and so go
    #: only to whoever made it, and are never logged or stored.
    status = 0
    reason = ""


class MissingModelError(ModelError):
    """The server is up but does not have the model."""


class StoreError(LangQuantError):
    """The store could not be read or written."""
