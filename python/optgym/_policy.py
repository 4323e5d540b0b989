"""Policies that run natively, and making one from weights."""

from __future__ import annotations

import contextlib
import json
import pathlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from optgym import _native
from optgym._benchmarks import Path
from optgym._compat import CompilerEnv
from optgym._registry import make
from optgym.errors import InvalidArgumentError
from optgym.spaces import NamedDiscrete

# PyTorch's modules that change no score's rank, or nothing at all once a network is trained.
_IDLE = {"Identity", "Flatten", "Dropout"}
_LAST = {"Softmax", "LogSoftmax"}


@contextlib.contextmanager
def opened(env: Any) -> Iterator[Any]:
    """The environment, which is closed afterwards if it was made here."""
    with make(env) if env is None or isinstance(env, str) else contextlib.nullcontext(env) as made:
        yield made


def _layer(weights: Any, bias: Any, activation: str) -> dict[str, Any]:
    def array(values: Any) -> Any:
        return np.asarray(values.detach().cpu().tolist() if hasattr(values, "detach") else values, np.float32)

    weights = array(weights)
    bias = np.zeros(weights.shape[:1]) if bias is None else array(bias)
    if weights.ndim != 2 or bias.shape != weights.shape[:1]:
        raise InvalidArgumentError(
            f"a layer's weights have a row for each output, and its bias a number for each row; these have "
            f"the shapes {weights.shape} and {bias.shape}"
        )
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        raise InvalidArgumentError("a layer has a weight that is not a finite number")
    return {"weights": weights.tolist(), "bias": bias.tolist(), "activation": activation}


def _layers(network: Any, activation: str) -> list[dict[str, Any]]:
    if isinstance(network, Mapping):
        stems = [name.removesuffix("weight") for name in network if name.endswith("weight")]
        network = [(network[f"{stem}weight"], network.get(f"{stem}bias")) for stem in stems]
    if type(network).__name__ not in ("Sequential", "Linear"):
        if not isinstance(network, Iterable):
            raise InvalidArgumentError("expected pairs of weights and bias, a state_dict, or a Sequential")
        pairs = list(network)
        between = [activation] * (len(pairs) - 1) + ["none"]
        return [_layer(weights, bias, each) for (weights, bias), each in zip(pairs, between, strict=False)]

    modules = [module for module in network.modules() if type(module).__name__ != "Sequential"]
    layers: list[dict[str, Any]] = []
    for at, module in enumerate(modules, 1):
        kind = type(module).__name__
        if kind == "Linear":
            layers.append(_layer(module.weight, module.bias, "none"))
        elif kind in ("ReLU", "Tanh") and layers and layers[-1]["activation"] == "none":
            layers[-1]["activation"] = kind.lower()
        elif kind not in _IDLE and not (kind in _LAST and at == len(modules)):
            raise InvalidArgumentError(
                f"a policy is Linear layers with ReLU or Tanh, and cannot hold this {kind}"
            )
    return layers


class Policy:
    """A small network that takes an environment's actions. `Policy("builtin")` is optgym's own, for inlining.

    Calling it with an observation and an environment gives an action. It observes what it needs by itself.
    """

    def __init__(self, path: Path = "builtin") -> None:
        self._native = _native.Policy.load(path)

    @classmethod
    def from_weights(
        cls,
        network: Any,
        env: str | CompilerEnv = "inline-v0",
        *,
        features: Sequence[str] | None = None,
        activation: str = "relu",
        scaling: str = "none",
        max_steps: int | None = None,
        optional_features: Sequence[str] = (),
        description: str = "",
    ) -> Policy:
        """A policy for the actions of `env`, from a network that gives a score for each.

        `network` is a `torch.nn.Sequential`, or else a `state_dict` or pairs of weights and bias, which have
        `activation` between them. Weights have a row for each output. A network with one output scores each
        action by itself, as `regalloc-v0` needs.

        `features` are its inputs in order: names from `features_dict`, or of observations. By default they
        are what the environment's steps return. With the `scaling` `signed_log`, each becomes
        `sign(x) * log(1 + abs(x))`.
        """
        layers = _layers(network, activation)
        with opened(env) as made:
            known, space, seen = made.observation.spaces, made.action_space, made._settings.observation
            if not isinstance(space, NamedDiscrete):
                raise InvalidArgumentError("a policy needs actions that have names")
            if features is None:
                features = [seen] if isinstance(seen, str) else seen or []
            own = known["feature_names"].default_value if "feature_names" in known else None
            names = [name for each in features for name in (own if own and each == "features" else [each])]
            fields = {
                "format_version": 1,
                "env": made._summary["env"],
                "description": description,
                "observation": "features_dict" if own and any(name not in known for name in names) else None,
                "features": names,
                "optional_features": list(optional_features),
                "actions": space.names,
                "per_action": bool(layers) and len(layers[-1]["bias"]) == 1 < len(space.names),
                "max_steps": max_steps or made._settings.max_episode_steps,
                "scaling": scaling,
                "layers": layers,
            }
            policy = object.__new__(cls)
            policy.__setstate__(("from these weights", json.dumps(fields)))
            policy._native.check(made._open())
        return policy

    @property
    def env(self) -> str:
        """The id of the environment that it is for."""
        return self._native.env()

    def save(self, path: Path) -> pathlib.Path:
        """Writes the file that `optgym evaluate`, a recipe and `Policy` read."""
        pathlib.Path(path).write_text(self._native.to_json(), "utf-8")
        return pathlib.Path(path)

    def __call__(self, observation: Any, env: Any) -> Any:
        return self._native.act(env.unwrapped._open())

    def __getstate__(self) -> tuple[str, str]:
        return self._native.name(), self._native.to_json()

    def __setstate__(self, state: tuple[str, str]) -> None:
        self._native = _native.Policy(*state)

    def __repr__(self) -> str:
        return f"Policy({self._native.name()!r})"
