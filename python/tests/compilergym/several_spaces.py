from common import make, show

with make("llvm-ic-v0") as env:
    env.reset()
    show(env.step(103, observation_spaces=["IrInstructionCount"], reward_spaces=["IrInstructionCount"]))
    show(env.episode_reward, env.step(53), env.episode_reward)
    specs = [env.observation.spaces["IrInstructionCountOz"], "IrInstructionCount"]
    show(env.step(10, specs, ["IrInstructionCountOz", "IrInstructionCountNorm"]), env.episode_reward)
    show(
        env.raw_step(
            [0], [env.observation.spaces["IrInstructionCount"]], [env.reward.spaces["IrInstructionCount"]]
        )
    )
    show(env.raw_step([], [], []), env.step(0, timeout=100), env.episode_reward)
    env.episode_reward = 10
    show(env.step(env.action_space["-inline"])[1], env.episode_reward)
