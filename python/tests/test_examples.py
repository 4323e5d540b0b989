"""The examples, the manual's code and the stubs."""

import importlib.util
import re

import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from support import ROOT, python, started

from optgym.proto import compiler_gym_pb2, optgym_pb2


@pytest.mark.long
def test_ppo_learns_to_beat_oz_on_unseen_programs(tmp_path):
    printed = python(ROOT / "examples/ppo.py", "--curve", tmp_path / "curve.csv")
    scores = re.findall(r"builtin-v0 +5 +(\S+) +\S+ +5 +0", printed)
    learnt, by_chance = map(float, scores)
    assert learnt > 1 > by_chance, printed
    python(ROOT / "scripts/plot-curve.py", tmp_path / "curve.csv", tmp_path / "curve.svg")
    assert "<polyline" in (tmp_path / "curve.svg").read_text()


def test_ppos_gradient_is_that_of_its_loss():
    spec = importlib.util.spec_from_file_location("ppo", ROOT / "examples/ppo.py")
    spec.loader.exec_module(ppo := importlib.util.module_from_spec(spec))
    random = np.random.default_rng(0)
    logits, actions = random.normal(size=(40, 5)), random.integers(5, size=40)
    old, advantages = (
        ppo.log_softmax(logits)[range(40), actions] + random.normal(0, 0.3, 40),
        random.normal(size=40),
    )

    def loss(logits):
        log_p = ppo.log_softmax(logits)
        ratio = np.exp(log_p[range(40), actions] - old)
        gain = np.minimum(ratio * advantages, ratio.clip(1 - ppo.CLIP, 1 + ppo.CLIP) * advantages)
        return 0.1 * (np.exp(log_p) * log_p).sum(axis=1) - gain

    slopes = np.array([(loss(logits + nudge) - loss(logits - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(5)])
    assert np.allclose(ppo.policy_gradient(logits, actions, old, advantages, 0.1), slopes.T, atol=1e-6)


@pytest.mark.parametrize("unix", [False, True])
def test_the_grpc_example_sees_what_the_package_does(unix, serve, tmp_path):
    server = serve(listen=f"unix:{tmp_path}/s") if unix else serve()
    printed = python(ROOT / "examples/grpc_client.py", server.address)
    expected = []
    for actions in [[], ["-sroa"], *(["-sroa", flag] for flag in ("-instcombine", "-simplifycfg", "-gvn"))]:
        env = started(benchmark="builtin-v0/json", action_space="PassesAll", observation="IrInstructionCount")
        expected.append(str(env.multistep(actions)[0]))
    assert re.findall(r": (\w+)", printed) == expected


def test_the_stubs_are_up_to_date(tmp_path):
    """If not, run scripts/generate-stubs."""
    schemas = ROOT / "proto/schema"
    python("-m", "grpc_tools.protoc", "-I", schemas, "-o", tmp_path / "set", *schemas.glob("*.proto"))
    ours = {
        module.DESCRIPTOR.name: module.DESCRIPTOR.serialized_pb for module in (compiler_gym_pb2, optgym_pb2)
    }

    def without_json_names(messages):
        for message in messages:
            without_json_names(message.nested_type)
            for field in message.field:
                field.ClearField("json_name")

    files = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for file in files:
        without_json_names(file.message_type)
    assert {file.name: file.SerializeToString() for file in files} == ours


def test_the_manuals_code_runs(firmware):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.DOTALL)
    assert len(blocks) >= 3
    python("-c", "\n".join(blocks), cwd=firmware)


@pytest.mark.parametrize("page", ["decisions", "policies", "extending", "training", "agents", "mlir-v0"])
def test_a_reference_pages_code_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/reference/{page}.md").read_text(), re.DOTALL)
    assert blocks
    python("-c", "\n".join(blocks), cwd=tmp_path)


def test_the_script_for_compilergyms_users_runs(tmp_path):
    page = (ROOT / "docs/reference/compilergym.md").read_text()
    block = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    assert python("-c", block, cwd=tmp_path).startswith("opt -mem2reg ")


def test_the_readmes_code_runs(tmp_path):
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    gain, saving = re.findall(r"(\S+)%", python("-c", block, cwd=tmp_path))
    assert float(gain) > 50
    assert float(saving) > 0


def test_the_cluster_manuals_first_script_runs(tmp_path):
    block = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/cluster.md").read_text(), re.DOTALL)[0]
    (tmp_path / "script.py").write_text(block.replace('"loops-v0"', '"loops-v0/dot"'))
    assert python("script.py", cwd=tmp_path).startswith("loops-v0/dot ")
    assert len((tmp_path / "episodes.jsonl").read_text().splitlines()) == 2
