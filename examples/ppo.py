"""Proximal policy optimisation learns an order for LLVM's passes. It needs only NumPy.

    python examples/ppo.py

It trains on most of the built-in programs, and is then scored on programs that it never saw, against a random
policy and against -Oz. The actions that run -Oz, -O3 or parts of them are left out, so it has only passes.
"""

import os

# The cores are for the compiler. This must come before NumPy is loaded.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import csv
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import optgym

Array = NDArray[Any]

EPISODE = 45
SLOTS = 32
EPOCHS, MINIBATCHES = 4, 4
LEARNING_RATE, DISCOUNT, GAE_LAMBDA, CLIP, ENTROPY = 1e-3, 0.95, 0.8, 0.2, 0.02
AUTOPHASE, TOTAL_INSTRUCTIONS = 56, 51


def make_envs(benchmarks: list[optgym.Benchmark], slots: int) -> optgym.VectorEnv:
    return optgym.make_vec(
        "llvm-v0",
        slots,
        benchmark=benchmarks,
        observation="Autophase",
        reward="IrInstructionCountOz",  # An episode's rewards sum to 1 if it does as well as -Oz.
        without_actions=[name for name in optgym.make("llvm-v0").action_space.names if "-O" in name],
        action_histogram=True,  # The policy has no memory, so the observation says what it has tried.
        max_episode_steps=EPISODE,
        autoreset_mode="SameStep",
    )


def features(observations: Array) -> Array:
    """Counts as shares of the program, so that its size does not matter."""
    counts, tried = observations[:, :AUTOPHASE], observations[:, AUTOPHASE:]
    shares = counts / np.maximum(counts[:, [TOTAL_INSTRUCTIONS]], 1)
    elapsed = tried.sum(axis=1, keepdims=True) / EPISODE
    return np.hstack([np.log1p(100 * shares) / 2 - 0.7, np.log1p(tried), elapsed]).astype(np.float32)


class Network:
    """Two hidden layers of tanh, trained by Adam."""

    def __init__(self, random: np.random.Generator, inputs: int, outputs: int) -> None:
        shapes = [(inputs, 128), (128, 128), (128, outputs)]
        self.weights = [random.normal(0, rows**-0.5, (rows, n)).astype(np.float32) for rows, n in shapes]
        self.weights[-1] *= 0.01  # It starts out with no preference.
        self.biases = [np.zeros(n, np.float32) for _, n in shapes]
        self.moments = [(np.zeros_like(each), np.zeros_like(each)) for each in self.weights + self.biases]
        self.updates = 0

    def __call__(self, inputs: Array) -> Array:
        self.layers = [inputs]
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            self.layers.append(np.tanh(self.layers[-1] @ weight + bias))
        return np.asarray(self.layers[-1] @ self.weights[-1] + self.biases[-1])

    def descend(self, gradient: Array, rate: float) -> None:
        """Takes one step, given the gradient of each row's loss by the outputs of the last call."""
        gradient = (gradient / len(gradient)).astype(np.float32)
        by_weight: list[Array] = []
        by_bias: list[Array] = []
        for layer, weight in zip(self.layers[::-1], self.weights[::-1], strict=True):
            by_weight.insert(0, layer.T @ gradient)
            by_bias.insert(0, gradient.sum(axis=0))
            gradient = gradient @ weight.T * (1 - layer**2)
        self.updates += 1
        rate *= (1 - 0.999**self.updates) ** 0.5 / (1 - 0.9**self.updates)
        parameters = self.weights + self.biases
        for parameter, slope, (mean, square) in zip(
            parameters, by_weight + by_bias, self.moments, strict=True
        ):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope**2 - square)
            parameter -= rate * mean / (np.sqrt(square) + 1e-7)


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def policy_gradient(logits: Array, actions: Array, old: Array, advantages: Array, entropy: float) -> Array:
    """The gradient by the logits of PPO's clipped loss, less a bonus for entropy."""
    log_p = log_softmax(logits)
    p, taken = np.exp(log_p), np.eye(log_p.shape[1])[actions]
    ratio = np.exp((log_p * taken).sum(axis=1) - old)
    is_clipped = np.where(advantages > 0, ratio > 1 + CLIP, ratio < 1 - CLIP)
    of_gain = (ratio * advantages * ~is_clipped)[:, None] * (taken - p)
    of_entropy = -p * (log_p - (p * log_p).sum(axis=1, keepdims=True))
    return np.asarray(-of_gain - entropy * of_entropy)


def train(envs: optgym.VectorEnv, rounds: int, seed: int) -> tuple[Network, list[tuple[int, float, float]]]:
    """Returns the policy, and for each round the steps, the seconds and the mean episode's reward."""
    random, started, curve = np.random.default_rng(seed), time.monotonic(), []
    state = features(envs.reset(seed=seed)[0])
    policy = Network(random, state.shape[1], envs.single_action_space.n)
    critic = Network(random, state.shape[1], 1)
    for turn in range(rounds):
        # Play one episode in each slot.
        played = []
        for _ in range(EPISODE):
            log_p = log_softmax(policy(state))
            action = (log_p + random.gumbel(size=log_p.shape)).argmax(axis=1)
            observation, reward, terminated, truncated, _ = envs.step(action)
            played.append((state, action, log_p[range(SLOTS), action], reward, terminated | truncated))
            state = features(observation)
        states, actions, old, rewards, ended = map(np.array, zip(*played, strict=True))

        # Estimate how much better each action was than expected. The state says how many steps are left, so
        # the step limit is a true end.
        values = np.array([critic(each)[:, 0] for each in [*states, state]])
        advantages = np.zeros_like(values)
        for t in reversed(range(EPISODE)):
            future = DISCOUNT * ~ended[t] * (values[t + 1] + GAE_LAMBDA * advantages[t + 1])
            advantages[t] = rewards[t].clip(-1, 1) + future - values[t]
        returns, advantages = (advantages + values)[:-1].ravel(), advantages[:-1].ravel()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        states, actions, old = states.reshape(len(returns), -1), actions.ravel(), old.ravel()

        # Learn from it, more gently and with less exploring as the end nears.
        left = 1 - turn / rounds
        for _ in range(EPOCHS):
            for rows in np.split(random.permutation(len(returns)), MINIBATCHES):
                logits = policy(states[rows])
                slope = policy_gradient(logits, actions[rows], old[rows], advantages[rows], ENTROPY * left)
                policy.descend(slope, LEARNING_RATE * left)
                critic.descend(critic(states[rows]) - returns[rows, None], LEARNING_RATE * left)

        curve.append(((turn + 1) * SLOTS * EPISODE, time.monotonic() - started, rewards.sum() / SLOTS))
        if turn % 10 == 0:
            print("{:7} steps, {:4.0f} s: mean gain ratio {:.3f}".format(*curve[-1]), flush=True)
    return policy, curve


def unseen_programs(dataset: str) -> list[optgym.Benchmark]:
    """The test side, but for modules so large that random episodes on them outlast the training."""
    env = optgym.make("llvm-v0", observation="IrInstructionCount")
    return [each for each in optgym.Dataset(dataset).split("test") if env.reset(benchmark=each)[0] <= 2500]


def evaluate(benchmarks: list[optgym.Benchmark], choose: Callable[[Array], Array]) -> Array:
    """Plays one episode on each benchmark. Returns the gain ratios, then the size ratios, against -Oz."""
    envs = make_envs(benchmarks, len(benchmarks))
    observations, _ = envs.reset()
    initial, baseline = (np.array(envs.observe(f"IrInstructionCount{level}")) for level in ("O0", "Oz"))
    final = np.zeros(len(benchmarks))
    for _ in range(EPISODE):
        observations, *_, info = envs.step(choose(observations))
        for slot in np.flatnonzero(info.get("_final_obs", [])):
            final[slot] = final[slot] or info["final_obs"][slot][TOTAL_INSTRUCTIONS]
    envs.close()
    return np.array([(initial - final) / np.maximum(initial - baseline, 1), baseline / final])


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Trains PPO on builtin-v0, and scores it on unseen programs."
    )
    parser.add_argument("--rounds", type=int, default=60, help=f"each of {SLOTS * EPISODE} steps")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--test", nargs="+", default=["builtin-v0"], help="datasets whose test side to score on"
    )
    parser.add_argument("--curve", help="a CSV file to write the learning curve to")
    arguments = parser.parse_args()

    envs = make_envs(list(optgym.Dataset("builtin-v0").split("train")), SLOTS)
    policy, curve = train(envs, arguments.rounds, arguments.seed)
    if arguments.curve:
        with open(arguments.curve, "w", newline="") as file:
            csv.writer(file).writerows([("steps", "seconds", "gain_ratio"), *curve])

    random, actions = np.random.default_rng(arguments.seed), envs.single_action_space.n
    print(f"\nAfter {curve[-1][1]:.0f} s of training. Against -Oz, 1 is as good and more is better.")
    for name in arguments.test:
        unseen = unseen_programs(name)
        greedy = evaluate(unseen, lambda seen: policy(features(seen)).argmax(axis=1))
        chance = np.array(
            [evaluate(unseen, lambda seen: random.integers(actions, size=len(seen))) for _ in range(5)]
        )
        print(f"{name}, {len(unseen)} unseen programs")
        for label, gains, sizes in [("greedy", *greedy), ("random", chance[:, 0], chance[:, 1])]:
            print(f"  {label}: gain ratio {gains.mean():.3f}, size ratio {np.exp(np.log(sizes).mean()):.3f}")
        print(f"  greedy beats random's mean on {np.sum(greedy[0] > chance[:, 0].mean(axis=0))}")
    envs.close()


if __name__ == "__main__":
    main()
