"""Stable-Baselines3's MaskablePPO on optgym's native vector environment.

pip install sb3-contrib
python examples/stable_baselines.py [STEPS]
"""

import sys
from typing import Any

from sb3_contrib import MaskablePPO

import optgym
from optgym.stable_baselines import VecEnv

SETTINGS: dict[str, Any] = {
    "observation": "AutophaseNorm",
    "reward": "IrInstructionCountOz",
    "actions": ["-sroa", "-instcombine", "-simplifycfg-late", "-gvn", "-dse", "-inline-25", "-reassociate"],
    "action_histogram": True,
    "max_episode_steps": 15,
}


def main() -> None:
    programs = optgym.Dataset("builtin-v0")
    envs = VecEnv("llvm-v0", 8, benchmark=programs.split("train"), **SETTINGS)
    model = MaskablePPO("MlpPolicy", envs, n_steps=90, batch_size=180, gamma=0.95, learning_rate=1e-3, seed=0)
    model.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 30_000)

    def policy(observation: Any, env: optgym.CompilerEnv) -> Any:
        return model.predict(observation, action_masks=env.action_masks(), deterministic=True)[0]

    print(optgym.evaluate(policy, programs.split("test"), optgym.make("llvm-v0", **SETTINGS)))


if __name__ == "__main__":
    main()
