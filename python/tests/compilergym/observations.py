from common import folder, make, raises, show
from compiler_gym.errors import SessionNotFound
from compiler_gym.third_party.autophase import AUTOPHASE_FEATURE_NAMES

with make() as env:
    raises(SessionNotFound, env.observation.__getitem__, "Ir")
    env.reset()
    for name in [
        "Autophase",
        "InstCount",
        "InstCountNorm",
        "AutophaseDict",
        "InstCountDict",
        "InstCountNormDict",
    ]:
        spec = env.observation.spaces[name]
        show(spec, spec.id, spec.deterministic, spec.platform_dependent, type(spec.space).__name__)
        show(env.observation[name], spec.default_value)
    for name in ["IrInstructionCount", "ObjectTextSizeBytes", "IrSha1", "IsRunnable", "Runtime"]:
        spec = env.observation.spaces[name]
        show(spec.space, spec.space.name, spec.deterministic, spec.platform_dependent, spec.to_string(3))
    show(env.observation.IrInstructionCountOz(), env.ir == env.observation["Ir"], len(env.ir_sha1))
    show(
        env.observation["Programl"].number_of_nodes(),
        list(env.observation["AutophaseDict"]) == AUTOPHASE_FEATURE_NAMES,
    )
    show(env.observation.spaces["Autophase"].space.contains(env.observation["Autophase"]))
    raises(LookupError, env.observation.__getitem__, "Nothing")
    show(
        env.write_ir(folder() / "a.ll").read_text() == env.ir,
        env.write_bitcode(folder() / "a.bc").read_bytes()[:2],
    )
