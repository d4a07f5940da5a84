"""How the backend stops: with a message, since a traceback would bury it in pip's output."""


class BuildError(SystemExit):
    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"error: {cause}\n{cure}")
