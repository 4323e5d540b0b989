"""Writing a compiler's service, and starting one."""

from optgym._session import CompilationSession
from optgym.compiler_gym.errors import (
    EnvironmentNotSupported,
    ServiceError,
    ServiceInitError,
    ServiceIsClosed,
    ServiceOSError,
    ServiceTransportError,
    SessionNotFound,
)
from optgym.compiler_gym.service._process import ConnectionOpts

__all__ = [
    "CompilationSession",
    "ConnectionOpts",
    "EnvironmentNotSupported",
    "ServiceError",
    "ServiceInitError",
    "ServiceIsClosed",
    "ServiceOSError",
    "ServiceTransportError",
    "SessionNotFound",
]
