import json

from common import raises, show
from compiler_gym import CompilerEnvState, ValidationError, ValidationResult

state = CompilerEnvState(benchmark="benchmark://a-v0/b", commandline="opt", walltime=1, reward=1.5)
slow, wrong = ValidationError(type="Slow"), ValidationError(type="Wrong", data={"line": 3})
good = ValidationResult(state=state, walltime=1, reward_validated=True)
bad = ValidationResult(
    state=state, walltime=2, benchmark_semantics_validation_failed=True, errors=[wrong, slow, wrong]
)
show(
    wrong,
    repr(wrong),
    wrong.json(),
    wrong == ValidationError(type="Wrong", data={"line": 3}),
    sorted([wrong, slow]),
)
show(good.okay(), bad.okay(), good, repr(bad), good.error_details, bad.error_details, good.json())
show(
    good == good.copy(update={"walltime": 5}),
    good == bad,
    bad == bad.copy(update={"errors": [slow, wrong, wrong]}),
)
show(bad.copy(update={"errors": [slow]}), bad.copy(update={"errors": [slow, slow]}))
joined = ValidationResult.join([good, bad])
show(joined.walltime, joined.reward_validated, joined.okay(), len(joined.errors))
show(ValidationResult(**json.loads(bad.json())) == bad)
raises(ValueError, ValidationResult.join, [])
raises(ValueError, ValidationResult, state=state, walltime=-1)
