from common import make, raises, show

with make() as env:
    show(
        env.observation_space,
        env.observation_space_spec,
        env.reward_space,
        env.reward_space_spec,
        env.reward_range,
    )
    show(env.reset(), env.step(103), env.episode_reward)
    show(env.reset(observation_space="Autophase", reward_space="IrInstructionCountOz"))
    show(
        env.observation_space_spec,
        env.observation_space.shape,
        env.reward_space,
        env.reward_range,
        env.step(103)[1],
    )
    show(env.reset().shape, env.reset(observation_space=None), env.reward_space_spec)
    env.observation_space = env.observation.spaces["IrInstructionCount"]
    env.reward_space = env.reward.spaces["IrInstructionCountNorm"]
    show(env.reset(), env.step(103), env.reward_range)
    for name in ["Nothing", 7]:
        raises(LookupError, setattr, env, "observation_space", name)
        raises(LookupError, setattr, env, "reward_space", name)
    show(
        env.action_space.name,
        env.action_space.n,
        env.action_space.descriptions[:2],
        env.action_spaces[0].name,
    )
    show(env.action_space.flags[:3], type(env.action_space.sample()), env.action_space.to_string([103, 10]))
    show(env.action_space.from_string("-mem2reg"), env.action_space.from_string(["-mem2reg", "-gvn"]))
