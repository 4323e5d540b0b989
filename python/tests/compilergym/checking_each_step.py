from common import make, program, show
from compiler_gym import ValidationError
from compiler_gym.wrappers import ValidateBenchmarkAfterEveryStep

benchmark = program()
benchmark.add_validation_callback(lambda env: [ValidationError(type="Long")] * (len(env.actions) > 1))
with ValidateBenchmarkAfterEveryStep(make("llvm-ic-v0", benchmark=benchmark), reward_penalty=-5) as env:
    env.reset()
    show(env.step(103), env.step(10))
