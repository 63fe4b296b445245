"""The errors that a command ends with."""


class Failure(Exception):
    """Something that the user can put right. Its text is shown, with no traceback."""

    exit_code = 1


class NotRunning(Failure):
    exit_code = 3

    def __init__(self, why: str | None = None) -> None:
        cause = f"\n{why}. See `shunt logs`." if why else ""
        super().__init__(f"shunt is not running; `shunt start` starts it{cause}")


class UnknownAction(Failure):
    """The daemon is of an older version than the command."""


class StoreError(Failure):
    """The ledger or the team's database cannot be read or written."""


class AlreadyRunning(Failure):
    def __init__(self) -> None:
        super().__init__("shunt is already running; `shunt stop` stops it")


def described(error: Failure | OSError) -> str:
    if isinstance(error, FileExistsError):  # What making a folder says.
        return f"{error.filename}: is a file, where a folder is needed"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
