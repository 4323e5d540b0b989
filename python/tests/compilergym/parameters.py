from common import make, raises, show
from compiler_gym.errors import SessionNotFound

with make() as env:
    raises(SessionNotFound, env.send_param, "llvm.get_runtimes_per_observation_count", "")
    env.reset()
    key = "llvm.{}_runtimes_per_observation_count".format
    show(env.send_params((key("set"), "4"), (key("get"), "")))
    env.reset()
    show(env.send_param(key("get"), ""), env.send_param(key("set"), "6", resend_on_reset=True))
    env.reset()
    show(env.send_param(key("get"), ""), env.versions.compiler_version == env.compiler_version, env.version)
    raises(ValueError, env.send_param, "no.such.key", "")
    env.observation_space = "IrInstructionCount"
    show(env.render("ansi"))
    raises(ValueError, env.render, "film")
