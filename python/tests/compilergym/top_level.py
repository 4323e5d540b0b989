import compiler_gym
from common import show
from compiler_gym import errors

show(
    compiler_gym.__version__,
    {"llvm-v0", "gcc-v0", "loop_tool-v0", "llvm-ir-ic-v0"} <= set(compiler_gym.COMPILER_GYM_ENVS),
)
for path_of in [compiler_gym.cache_path, compiler_gym.site_data_path, compiler_gym.transient_cache_path]:
    show(path_of("a/b"))
for level in [2, 0]:
    compiler_gym.set_debug_level(level)
    show(compiler_gym.get_debug_level(), compiler_gym.get_logging_level())
for name in [
    "ServiceError",
    "SessionNotFound",
    "ServiceOSError",
    "ServiceInitError",
    "EnvironmentNotSupported",
    "ServiceTransportError",
    "ServiceIsClosed",
    "BenchmarkInitError",
    "DatasetInitError",
    "DownloadFailed",
    "TooManyRequests",
]:
    kind = getattr(errors, name)
    show(name, issubclass(kind, errors.ServiceError) or not name.startswith("Se"), issubclass(kind, OSError))
show(issubclass(errors.TooManyRequests, errors.DownloadFailed), issubclass(errors.ServiceIsClosed, TypeError))
