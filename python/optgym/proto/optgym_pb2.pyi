from optgym.proto import compiler_gym_pb2 as _compiler_gym_pb2
from google.protobuf import any_pb2 as _any_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Goal(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    GOAL_MINIMIZE: _ClassVar[Goal]
    GOAL_MAXIMIZE: _ClassVar[Goal]

class Formula(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FORMULA_GAIN: _ClassVar[Formula]
    FORMULA_NORMALIZED: _ClassVar[Formula]
    FORMULA_GAIN_RATIO: _ClassVar[Formula]
    FORMULA_SIZE_RATIO: _ClassVar[Formula]
    FORMULA_SAVING: _ClassVar[Formula]

class ErrorKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ERROR_KIND_INTERNAL: _ClassVar[ErrorKind]
    ERROR_KIND_INVALID_ARGUMENT: _ClassVar[ErrorKind]
    ERROR_KIND_INVALID_BENCHMARK: _ClassVar[ErrorKind]
    ERROR_KIND_BENCHMARK_NOT_FOUND: _ClassVar[ErrorKind]
    ERROR_KIND_SESSION_NOT_FOUND: _ClassVar[ErrorKind]
    ERROR_KIND_UNSUPPORTED: _ClassVar[ErrorKind]
    ERROR_KIND_TOOL_MISSING: _ClassVar[ErrorKind]
    ERROR_KIND_CRASHED: _ClassVar[ErrorKind]
    ERROR_KIND_COMMAND_FAILED: _ClassVar[ErrorKind]
    ERROR_KIND_TIMEOUT: _ClassVar[ErrorKind]
    ERROR_KIND_LIMIT_EXCEEDED: _ClassVar[ErrorKind]
    ERROR_KIND_PERMISSION_DENIED: _ClassVar[ErrorKind]
    ERROR_KIND_TRANSPORT: _ClassVar[ErrorKind]
    ERROR_KIND_PROTOCOL: _ClassVar[ErrorKind]
    ERROR_KIND_IO: _ClassVar[ErrorKind]
GOAL_MINIMIZE: Goal
GOAL_MAXIMIZE: Goal
FORMULA_GAIN: Formula
FORMULA_NORMALIZED: Formula
FORMULA_GAIN_RATIO: Formula
FORMULA_SIZE_RATIO: Formula
FORMULA_SAVING: Formula
ERROR_KIND_INTERNAL: ErrorKind
ERROR_KIND_INVALID_ARGUMENT: ErrorKind
ERROR_KIND_INVALID_BENCHMARK: ErrorKind
ERROR_KIND_BENCHMARK_NOT_FOUND: ErrorKind
ERROR_KIND_SESSION_NOT_FOUND: ErrorKind
ERROR_KIND_UNSUPPORTED: ErrorKind
ERROR_KIND_TOOL_MISSING: ErrorKind
ERROR_KIND_CRASHED: ErrorKind
ERROR_KIND_COMMAND_FAILED: ErrorKind
ERROR_KIND_TIMEOUT: ErrorKind
ERROR_KIND_LIMIT_EXCEEDED: ErrorKind
ERROR_KIND_PERMISSION_DENIED: ErrorKind
ERROR_KIND_TRANSPORT: ErrorKind
ERROR_KIND_PROTOCOL: ErrorKind
ERROR_KIND_IO: ErrorKind

class DescribeEpisodesReply(_message.Message):
    __slots__ = ("mask", "over", "final_rewards", "final_objectives")
    MASK_FIELD_NUMBER: _ClassVar[int]
    OVER_FIELD_NUMBER: _ClassVar[int]
    FINAL_REWARDS_FIELD_NUMBER: _ClassVar[int]
    FINAL_OBJECTIVES_FIELD_NUMBER: _ClassVar[int]
    mask: str
    over: str
    final_rewards: _containers.RepeatedScalarFieldContainer[str]
    final_objectives: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, mask: _Optional[str] = ..., over: _Optional[str] = ..., final_rewards: _Optional[_Iterable[str]] = ..., final_objectives: _Optional[_Iterable[str]] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DescribeReply(_message.Message):
    __slots__ = ("rewards", "objectives", "roles")
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVES_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    rewards: _containers.RepeatedCompositeFieldContainer[Reward]
    objectives: _containers.RepeatedCompositeFieldContainer[Objective]
    roles: Roles
    def __init__(self, rewards: _Optional[_Iterable[_Union[Reward, _Mapping]]] = ..., objectives: _Optional[_Iterable[_Union[Objective, _Mapping]]] = ..., roles: _Optional[_Union[Roles, _Mapping]] = ...) -> None: ...

class Reward(_message.Message):
    __slots__ = ("name", "cost", "goal", "formula", "baseline", "initial")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    GOAL_FIELD_NUMBER: _ClassVar[int]
    FORMULA_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    INITIAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    cost: str
    goal: Goal
    formula: Formula
    baseline: str
    initial: str
    def __init__(self, name: _Optional[str] = ..., cost: _Optional[str] = ..., goal: _Optional[_Union[Goal, str]] = ..., formula: _Optional[_Union[Formula, str]] = ..., baseline: _Optional[str] = ..., initial: _Optional[str] = ...) -> None: ...

class Objective(_message.Message):
    __slots__ = ("observation", "goal", "baseline")
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    GOAL_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    observation: str
    goal: Goal
    baseline: Baseline
    def __init__(self, observation: _Optional[str] = ..., goal: _Optional[_Union[Goal, str]] = ..., baseline: _Optional[_Union[Baseline, _Mapping]] = ...) -> None: ...

class Baseline(_message.Message):
    __slots__ = ("label", "observation", "actions")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    label: str
    observation: str
    actions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, label: _Optional[str] = ..., observation: _Optional[str] = ..., actions: _Optional[_Iterable[str]] = ...) -> None: ...

class Roles(_message.Message):
    __slots__ = ("env", "options", "default_action_space", "validation", "reproduction", "notices", "outputs")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class OutputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ENV_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_ACTION_SPACE_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_FIELD_NUMBER: _ClassVar[int]
    REPRODUCTION_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    env: str
    options: _containers.ScalarMap[str, str]
    default_action_space: str
    validation: str
    reproduction: str
    notices: str
    outputs: _containers.ScalarMap[str, str]
    def __init__(self, env: _Optional[str] = ..., options: _Optional[_Mapping[str, str]] = ..., default_action_space: _Optional[str] = ..., validation: _Optional[str] = ..., reproduction: _Optional[str] = ..., notices: _Optional[str] = ..., outputs: _Optional[_Mapping[str, str]] = ...) -> None: ...

class BatchRequest(_message.Message):
    __slots__ = ("calls",)
    CALLS_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[Call]
    def __init__(self, calls: _Optional[_Iterable[_Union[Call, _Mapping]]] = ...) -> None: ...

class BatchReply(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[CallResult]
    def __init__(self, results: _Optional[_Iterable[_Union[CallResult, _Mapping]]] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("start_session", "step", "fork_session", "end_session", "send_session_parameter")
    START_SESSION_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    FORK_SESSION_FIELD_NUMBER: _ClassVar[int]
    END_SESSION_FIELD_NUMBER: _ClassVar[int]
    SEND_SESSION_PARAMETER_FIELD_NUMBER: _ClassVar[int]
    start_session: _compiler_gym_pb2.StartSessionRequest
    step: _compiler_gym_pb2.StepRequest
    fork_session: _compiler_gym_pb2.ForkSessionRequest
    end_session: _compiler_gym_pb2.EndSessionRequest
    send_session_parameter: _compiler_gym_pb2.SendSessionParameterRequest
    def __init__(self, start_session: _Optional[_Union[_compiler_gym_pb2.StartSessionRequest, _Mapping]] = ..., step: _Optional[_Union[_compiler_gym_pb2.StepRequest, _Mapping]] = ..., fork_session: _Optional[_Union[_compiler_gym_pb2.ForkSessionRequest, _Mapping]] = ..., end_session: _Optional[_Union[_compiler_gym_pb2.EndSessionRequest, _Mapping]] = ..., send_session_parameter: _Optional[_Union[_compiler_gym_pb2.SendSessionParameterRequest, _Mapping]] = ...) -> None: ...

class CallResult(_message.Message):
    __slots__ = ("start_session", "step", "fork_session", "end_session", "send_session_parameter", "error")
    START_SESSION_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    FORK_SESSION_FIELD_NUMBER: _ClassVar[int]
    END_SESSION_FIELD_NUMBER: _ClassVar[int]
    SEND_SESSION_PARAMETER_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    start_session: _compiler_gym_pb2.StartSessionReply
    step: _compiler_gym_pb2.StepReply
    fork_session: _compiler_gym_pb2.ForkSessionReply
    end_session: _compiler_gym_pb2.EndSessionReply
    send_session_parameter: _compiler_gym_pb2.SendSessionParameterReply
    error: Error
    def __init__(self, start_session: _Optional[_Union[_compiler_gym_pb2.StartSessionReply, _Mapping]] = ..., step: _Optional[_Union[_compiler_gym_pb2.StepReply, _Mapping]] = ..., fork_session: _Optional[_Union[_compiler_gym_pb2.ForkSessionReply, _Mapping]] = ..., end_session: _Optional[_Union[_compiler_gym_pb2.EndSessionReply, _Mapping]] = ..., send_session_parameter: _Optional[_Union[_compiler_gym_pb2.SendSessionParameterReply, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class StatusDetails(_message.Message):
    __slots__ = ("code", "details")
    CODE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    code: int
    details: _containers.RepeatedCompositeFieldContainer[_any_pb2.Any]
    def __init__(self, code: _Optional[int] = ..., details: _Optional[_Iterable[_Union[_any_pb2.Any, _Mapping]]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("kind", "message", "action", "observation", "process")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    kind: ErrorKind
    message: str
    action: str
    observation: str
    process: ProcessFailure
    def __init__(self, kind: _Optional[_Union[ErrorKind, str]] = ..., message: _Optional[str] = ..., action: _Optional[str] = ..., observation: _Optional[str] = ..., process: _Optional[_Union[ProcessFailure, _Mapping]] = ...) -> None: ...

class ProcessFailure(_message.Message):
    __slots__ = ("command", "stderr", "code", "signal", "timed_out", "too_much_output")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    TIMED_OUT_FIELD_NUMBER: _ClassVar[int]
    TOO_MUCH_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    command: _containers.RepeatedScalarFieldContainer[str]
    stderr: str
    code: int
    signal: int
    timed_out: bool
    too_much_output: bool
    def __init__(self, command: _Optional[_Iterable[str]] = ..., stderr: _Optional[str] = ..., code: _Optional[int] = ..., signal: _Optional[int] = ..., timed_out: bool = ..., too_much_output: bool = ...) -> None: ...
