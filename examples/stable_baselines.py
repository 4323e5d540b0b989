"""Stable-Baselines3's PPO on llvm-v0.

pip install stable-baselines3
python examples/stable_baselines.py [STEPS]
"""

import sys
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env

import optgym


def make(benchmark: optgym.Dataset | str) -> gymnasium.Env[Any, Any]:
    env = gymnasium.make(
        "optgym/llvm-v0",
        benchmark=benchmark,
        observation="Autophase",
        reward="IrInstructionCountOz",
        action_histogram=True,
        max_episode_steps=45,
    )
    # Raw counts run into the thousands, which a network takes badly.
    space = gymnasium.spaces.Box(0, 44, env.observation_space.shape, np.float32)
    return gymnasium.wrappers.TransformObservation(env, lambda counts: np.log1p(counts, dtype="f"), space)


def main() -> None:
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    programs = optgym.Dataset("builtin-v0")
    train = programs.split("train")
    check_env(make(train))

    envs = make_vec_env(lambda: make(train), n_envs=8, seed=0)
    model = PPO(
        "MlpPolicy", envs, n_steps=90, batch_size=180, gamma=0.95, learning_rate=1e-3, seed=0, device="cpu"
    )
    model.learn(steps)

    for name in programs.split("test").names():
        with make(name) as env:
            (observation, _), score, truncated = env.reset(), 0.0, False
            while not truncated:
                observation, reward, _, truncated, _ = env.step(
                    model.predict(observation, deterministic=True)[0]
                )
                score += float(reward)
        print(f"{name}: {score:.3f} of the way to -Oz")


if __name__ == "__main__":
    main()
