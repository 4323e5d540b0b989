"""An exception for each kind of error. Where Python has one that means the same, it is a base class too.

After a failed step or reset the episode is as it was, and can go on.
"""

import json
import traceback

__all__ = [
    "BenchmarkNotFoundError",
    "CommandFailedError",
    "CrashedError",
    "DeadlineError",
    "InternalError",
    "InvalidArgumentError",
    "InvalidBenchmarkError",
    "IoError",
    "LimitExceededError",
    "OptgymError",
    "PermissionDeniedError",
    "ProtocolError",
    "SessionNotFoundError",
    "ToolMissingError",
    "TransportError",
    "UnknownNameError",
    "UnsupportedError",
]


class OptgymError(Exception):
    """The base of them all. An attribute that does not apply is `None`."""

    action: str | None = None
    """The name of the action that failed."""
    observation: str | None = None
    """The name of the observation that failed."""
    command: list[str] | None = None
    """The program that failed, and its arguments."""
    exit_status: int | None = None
    """Its exit status."""
    signal: int | None = None
    """The signal that killed it."""
    stderr: str | None = None
    """What it wrote to standard error."""


class InvalidArgumentError(OptgymError, ValueError):
    """An unknown name, or an action, option or parameter that is out of range or of the wrong type."""


class UnknownNameError(InvalidArgumentError, KeyError):
    """A look-up by name, such as `env.observation[name]`, found nothing."""

    def __str__(self) -> str:
        return Exception.__str__(self)


class InvalidBenchmarkError(OptgymError, ValueError):
    """The benchmark cannot be read or compiled."""


class BenchmarkNotFoundError(OptgymError, FileNotFoundError):
    """No benchmark has that URI or path."""


class SessionNotFoundError(OptgymError, LookupError):
    """The server no longer has the episode."""


class UnsupportedError(OptgymError, NotImplementedError):
    """This environment, benchmark or machine cannot do that."""


class ToolMissingError(OptgymError):
    """A compiler or another tool is not installed."""


class CrashedError(OptgymError):
    """A compiler or a program died, or a compiler produced something invalid."""


class CommandFailedError(OptgymError):
    """A command exited with a failure status."""


class DeadlineError(OptgymError, TimeoutError):
    """A time limit passed."""


class LimitExceededError(OptgymError):
    """A stated limit on size or number was passed."""


class PermissionDeniedError(OptgymError, PermissionError):
    """The server's operator has not allowed that."""


class TransportError(OptgymError, ConnectionError):
    """The server could not be reached."""


class ProtocolError(OptgymError):
    """The server sent something that the protocol does not allow."""


class IoError(OptgymError, OSError):
    """The operating system refused to read or write."""


class InternalError(OptgymError):
    """A fault in optgym."""


_KINDS: dict[str, type[OptgymError]] = {
    "invalid_argument": InvalidArgumentError,
    "invalid_benchmark": InvalidBenchmarkError,
    "benchmark_not_found": BenchmarkNotFoundError,
    "session_not_found": SessionNotFoundError,
    "unsupported": UnsupportedError,
    "tool_missing": ToolMissingError,
    "crashed": CrashedError,
    "command_failed": CommandFailedError,
    "timeout": DeadlineError,
    "limit_exceeded": LimitExceededError,
    "permission_denied": PermissionDeniedError,
    "transport": TransportError,
    "protocol": ProtocolError,
    "io": IoError,
}


def _from_native(message: str, details: str) -> OptgymError:
    """The native module calls this, with a Rust error as text and as JSON."""
    fields = json.loads(details)
    error = _KINDS.get(fields["kind"], InternalError)(message)
    subject = fields["subject"] or {}
    error.action, error.observation = subject.get("action"), subject.get("observation")
    if process := fields["process"]:
        error.command, error.stderr = process["command"], process["stderr"]
        if isinstance(ended := process["exit"], dict):
            error.exit_status, error.signal = ended.get("code"), ended.get("signal")
    return error


# The kinds that CompilerGym's runtime gives these too. The first that fits counts.
_OF_A_COMPILER: list[tuple[type[Exception], str]] = [
    (ValueError, "invalid_argument"),
    (NotImplementedError, "unsupported"),
    (FileNotFoundError, "invalid_benchmark"),
    (TimeoutError, "timeout"),
    (OSError, "io"),
    (Exception, "crashed"),
]


def _to_native(error: BaseException, is_compilers: bool) -> str:
    """The native module calls this for an exception from a user's code, and gets a Rust error as JSON.

    A search goes on after a compiler's crash. A fault in an extension is `internal`, and so ends it.
    """
    kinds = [(kind, name) for name, kind in _KINDS.items()] + (_OF_A_COMPILER if is_compilers else [])
    kind = next((name for each, name in kinds if isinstance(error, each)), "internal")
    if not is_compilers and kind in ("invalid_argument", "unsupported"):
        kind = "internal"
    lines = traceback.format_exception(error)
    message = "".join(traceback.format_exception_only(error)).rstrip() + "\n" + "".join(lines).rstrip()
    message = message.encode(errors="backslashreplace").decode()
    return json.dumps({"kind": kind, "message": message, "subject": None, "process": None})
