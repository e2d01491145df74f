"""The command."""


def replay() -> None:
    raise NotImplementedError
