"""CompilerGym's errors.

Where optgym has one that means the same, it is that one. All of optgym's are here too.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from optgym.compiler_gym._record import Record
from optgym.errors import *  # noqa: F403
from optgym.errors import (
    BenchmarkNotFoundError,
    InvalidArgumentError,
    InvalidBenchmarkError,
    IoError,
    OptgymError,
    SessionNotFoundError,
    ToolMissingError,
    TransportError,
)

ServiceError = OptgymError
ServiceOSError = IoError
ServiceTransportError = TransportError
SessionNotFound = SessionNotFoundError


class ServiceInitError(OptgymError, OSError):
    """A service did not start."""


class EnvironmentNotSupported(ServiceInitError, ToolMissingError):
    """This machine lacks the environment's compiler."""


class ServiceIsClosed(OptgymError, TypeError):
    """The service has been closed."""


class BenchmarkInitError(InvalidBenchmarkError, OSError):
    """The benchmark cannot be read or compiled."""


class DatasetInitError(OSError):
    """The dataset cannot be installed."""


class DownloadFailed(OSError):
    """No address gave the file."""


class TooManyRequests(DownloadFailed):
    """The server answered with status 429."""


class _NoEpisodeError(SessionNotFoundError, InvalidArgumentError):
    """There has been no reset."""


class _NoBenchmarkError(BenchmarkNotFoundError, LookupError):
    """No dataset has a benchmark of that name."""


@dataclasses.dataclass(eq=False, repr=False)
class ValidationError(Record):
    """One way in which a state is wrong. It is data, and no exception."""

    type: str
    data: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __lt__(self, other: object) -> bool:
        return self.type < other.type if isinstance(other, ValidationError) else True
