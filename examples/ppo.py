"""Proximal policy optimisation learns an order for LLVM's passes. It needs only NumPy.

    python examples/ppo.py

It trains on most of the built-in programs, and is then scored against -Oz on programs that it never saw. An
episode is 45 single passes. No action runs -Oz, -O3 or a part of either.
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

# Stock pipelines run all of these. Passes that they do not, such as -newgvn, can shrink a program by breaking
# it.
PASSES = """
    sroa instcombine simplifycfg-late simplifycfg-select-all simplifycfg-hoist-far gvn gvn-no-pre dse adce
    early-cse-memssa inline-if-free inline-25 ipsccp globalopt functionattrs jump-threading-no-copies licm
    reassociate correlated-propagation loop-deletion speculative-execution-all slp-vectorizer-wide
""".split()  # noqa: SIM905
EPISODE = 45
SLOTS = 26
EPOCHS, MINIBATCHES = 4, 5
LEARNING_RATE, DISCOUNT, GAE_LAMBDA, CLIP, ENTROPY = 2e-3, 0.95, 0.8, 0.2, 0.02
AUTOPHASE = 56
SETTINGS: dict[str, Any] = {
    "observation": "AutophaseNorm",  # Counts as shares of the program, so that its size does not matter.
    "reward": "IrInstructionCountOzRatio",  # An episode's rewards sum to -Oz's count over its own.
    "actions": PASSES,
    "action_histogram": True,  # The policy has no memory, so the observation says what it has tried.
    "max_episode_steps": EPISODE,
}


def features(observations: Array) -> Array:
    shares, tried = observations[:, :AUTOPHASE], observations[:, AUTOPHASE:]
    elapsed = tried.sum(axis=1, keepdims=True) / EPISODE
    return np.hstack([np.log1p(100 * shares) / 2 - 0.7, np.log1p(tried), elapsed]).astype(np.float32)


class Penalties:
    """Bars each pass that has been taken since the program last changed, since it would do nothing again."""

    def __init__(self) -> None:
        self.shares = self.counts_then = np.zeros(1)

    def __call__(self, observations: Array) -> Array:
        shares, counts = observations[:, :AUTOPHASE], observations[:, AUTOPHASE:]
        is_same = (shares == self.shares).all(axis=1, keepdims=True) & counts.any(axis=1, keepdims=True)
        self.shares, self.counts_then = shares, np.where(is_same, self.counts_then, counts)
        return np.asarray(-30 * (counts - self.counts_then), np.float32)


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
    observation, penalties = envs.reset(seed=seed)[0], Penalties()
    state = features(observation)
    policy = Network(random, state.shape[1], envs.single_action_space.n)
    critic = Network(random, state.shape[1], 1)
    for turn in range(rounds):
        # Play one episode in each slot.
        played = []
        for _ in range(EPISODE):
            barred = penalties(observation)
            log_p = log_softmax(policy(state) + barred)
            action = (log_p + random.gumbel(size=log_p.shape)).argmax(axis=1)
            observation, reward, terminated, truncated, _ = envs.step(action)
            played.append(
                (state, barred, action, log_p[range(SLOTS), action], reward, terminated | truncated)
            )
            state = features(observation)
        states, bars, actions, old, rewards, ended = map(np.array, zip(*played, strict=True))

        # Estimate how much better each action was than expected. The state says how many steps are left, so
        # the step limit is a true end.
        values = np.array([critic(each)[:, 0] for each in [*states, state]])
        advantages = np.zeros_like(values)
        for t in reversed(range(EPISODE)):
            future = DISCOUNT * ~ended[t] * (values[t + 1] + GAE_LAMBDA * advantages[t + 1])
            advantages[t] = (10 * rewards[t]).clip(-1, 1) + future - values[t]
        returns, advantages = (advantages + values)[:-1].ravel(), advantages[:-1].ravel()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        states, bars = (each.reshape(len(returns), -1) for each in (states, bars))
        actions, old = actions.ravel(), old.ravel()

        # Learn from it, more gently and with less exploring as the end nears.
        left = 1 - turn / rounds
        for _ in range(EPOCHS):
            for rows in np.split(random.permutation(len(returns)), MINIBATCHES):
                logits = policy(states[rows]) + bars[rows]
                slope = policy_gradient(logits, actions[rows], old[rows], advantages[rows], ENTROPY * left)
                policy.descend(slope, LEARNING_RATE * left)
                critic.descend(critic(states[rows]) - returns[rows, None], LEARNING_RATE * left)

        curve.append(((turn + 1) * SLOTS * EPISODE, time.monotonic() - started, rewards.sum() / SLOTS))
        if turn % 10 == 0:
            print("{:7} steps, {:4.0f} s: mean size ratio {:.3f}".format(*curve[-1]), flush=True)
    return policy, curve


def agent(logits: Callable[[Array], Array]) -> Callable[[Array, Any], int]:
    """It takes the pass with the highest logit, of those that are not barred."""
    penalties = Penalties()
    return lambda seen, _: int((logits(features(seen[None])) + penalties(seen[None])).argmax())


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Trains PPO on builtin-v0, and scores it on unseen programs."
    )
    parser.add_argument("--rounds", type=int, default=30, help=f"each of {SLOTS * EPISODE} steps")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--test", nargs="+", default=[], help="more benchmarks to score on")
    parser.add_argument("--curve", help="a CSV file to write the learning curve to")
    arguments = parser.parse_args()

    programs = optgym.Dataset("builtin-v0")
    envs = optgym.make_vec(
        "llvm-v0", SLOTS, benchmark=programs.split("train"), autoreset_mode="SameStep", **SETTINGS
    )
    policy, curve = train(envs, arguments.rounds, arguments.seed)
    envs.close()
    if arguments.curve:
        with open(arguments.curve, "w", newline="") as file:
            csv.writer(file).writerows([("steps", "seconds", "size_ratio"), *curve])

    print(f"\nAfter {curve[-1][1]:.0f} s of training. On both ratios -Oz scores 1, and more is better.")
    random, unseen = np.random.default_rng(arguments.seed), [programs.split("test"), *arguments.test]
    with optgym.make("llvm-v0", **SETTINGS) as env:
        for label, each in [("PPO", agent(policy)), ("Random", agent(lambda _: random.random(len(PASSES))))]:
            print(f"\n{label}\n{optgym.evaluate(each, unseen, env)}")


if __name__ == "__main__":
    main()
