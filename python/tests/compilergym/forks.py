from common import make, raises, show

with make("llvm-autophase-ic-v0") as env:
    with env.fork() as early:
        show(env.in_episode, early.in_episode)
    env.multistep([103, 53])
    env.runtime_observation_count = 3
    fork = env.fork()
    show(
        fork.state == env.state,
        fork.actions,
        fork.episode_reward,
        fork.runtime_observation_count,
        fork.benchmark,
    )
    show(fork.step(10)[1], fork.state == env.state, env.actions, fork.runtime_warmup_runs_count)
    fork.close()
    show(env.step(10)[1])
    raises(ValueError, setattr, env, "runtime_observation_count", 0)
