"""Requests that the console turns away, and the HTTP status of each of the library's errors."""

from bt_decision import errors


class Refused(errors.BTError):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


_STATUSES: tuple[tuple[type[errors.BTError], int], ...] = (
    (errors.UnknownRun, 404),
    (errors.UnknownWait, 404),
    (errors.NotAllowed, 403),
    (errors.Conflict, 409),
    (errors.WaitClosed, 409),
    (errors.InvalidInput, 422),
    (errors.MissingCode, 503),
    (errors.StoreError, 503),
)


def status_of(error: errors.BTError) -> int:
    if isinstance(error, Refused):
        return error.status
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)


def no_right(*any_of: str) -> Refused:
    wanted = " or ".join(f'"{right}"' for right in any_of)
    return Refused(403, "no_right", f"This needs the right {wanted}, which you do not have.")
