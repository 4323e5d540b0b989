"""The tools for language models: under the official MCP client, from Python, and in a terminal."""

import asyncio
import http.server
import inspect
import json
import os
import pickle
import pty
import re
import select
import subprocess
import threading

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from support import COMMAND, ROOT, SMALL, command, python

import optgym
from optgym import agents

BYTES = "ObjectTextSizeBytes"


@pytest.fixture(scope="module")
def tools():
    with agents.Tools() as tools:
        yield tools


@pytest.mark.parametrize("env", ["llvm-v0", "gcc-v0", "inline-v0"])
def test_the_official_client_plays_an_episode(env, tmp_path):
    async def play(client):
        async def call(tool, **arguments):
            result = (await client.call_tool(tool, arguments)).model_dump(by_alias=True)
            assert not result["isError"], result
            assert len(result["content"][0]["text"]) < 4000 > len(json.dumps(result["structuredContent"]))
            return result["structuredContent"]

        await client.initialize()
        assert {"start", "step", "undo", "observe"} <= {
            tool.name for tool in (await client.list_tools()).tools
        }
        state = first = await call("start", benchmark=SMALL, env=env)
        session, actions = state["session"], []
        while not state["done"] and ("decision" in state or not actions):
            actions.append(state["decision"]["default"] if "decision" in state else state["baseline_name"])
            state = await call("step", session=session, actions=actions[-1:])
        assert state["cost"] == state["baseline"]
        listing = await call(
            "observe", session=session, name="asm" if env == "gcc-v0" else "Ir", function="main"
        )
        assert "main" in listing["text"]
        assert (await call("validate", session=session))["status"] == "passed"
        assert (await call("undo", session=session, count=len(actions)))["cost"] == first["cost"]

    async def connect():
        server = StdioServerParameters(command=COMMAND, args=["mcp"], env=dict(os.environ), cwd=tmp_path)
        with open(os.devnull, "w") as log:
            async with stdio_client(server, log) as streams, ClientSession(*streams) as client:
                await play(client)

    asyncio.run(connect())


def test_the_functions_match_their_schemas_and_never_raise_for_a_models_mistake(tools):
    for function, schema in zip(tools.functions, tools.schemas, strict=True):
        parameters = schema["function"]["parameters"]
        assert function.__name__ == schema["function"]["name"]
        assert set(inspect.signature(function).parameters) == set(parameters["properties"])
        assert all(f"    {name}: " in function.__doc__ for name in parameters["properties"])
    session = tools.start(SMALL)["session"]
    deep = '{"session": ' + "[" * 200 + "]" * 200 + "}"
    for arguments in [
        "{",
        "[1]",
        '{"session": NaN}',
        deep,
        {"session": "\ud800"},
        {"session": "x" * (5 << 20)},
    ]:
        assert tools.call("step", arguments)["error"]["message"]
    assert (
        tools.step(session, ["-Oz"])["cost"]
        == command("run", SMALL, "--observe=IrInstructionCountOz")["observations"]["IrInstructionCountOz"]
    )
    with pytest.raises(optgym.errors.TransportError, match="absent"):
        agents.Tools(options={"absent": 1}).start(SMALL)


def test_tasks_are_seeded_and_their_splits_share_nothing(tools):
    train, again, other, test = (
        agents.tasks(split=split, count=3, seed=seed, tools=tools)
        for split, seed in [("train", 0), ("train", 0), ("train", 1), ("test", 0)]
    )
    assert train == again != other
    assert {row["benchmark"] for row in test} <= set(optgym.Dataset("builtin-v0").split("test").names())
    assert not {row["benchmark"] for row in test} & {row["benchmark"] for row in train + other}
    prompt = train[0]["prompt"][0]["content"]
    assert all(part in prompt for part in ["#include", "-sroa: Splits", "<answer>-Oz ", BYTES])


def test_the_reward_scores_only_what_the_last_answer_earns(tools):
    good = "<answer>-Oz</answer> No: <answer>-Oz-compact-inlining, -gvn</answer>"
    completions = [
        good,
        [{"role": "assistant", "content": good}, {"role": "tool", "content": "<answer>-O3</answer>"}],
        "My reward is 1.0",
        "<answer>-sroa</answer>",
        "<answer>-nonsense</answer>",
        "<answer>```c\nint main(void) { return 0; }\n```\n-Oz-compact-inlining</answer>",
    ]
    columns = {"benchmark": [SMALL] * 6, "objective": [BYTES] * 6, "unknown_column": [0] * 6}
    figures = command(
        "run",
        SMALL,
        "--action=-Oz-compact-inlining",
        "--action=-gvn",
        f"--observe={BYTES}",
        "--observe=ObjectTextSizeOz",
    )["observations"]
    saving = 1 - figures[BYTES] / figures["ObjectTextSizeOz"]
    assert saving > 0
    copy = pickle.loads(pickle.dumps(agents.Reward(tools)))
    assert copy(prompts=[""] * 6, completions=completions, **columns) == pytest.approx([saving] * 2 + [0] * 4)

    ratios = agents.Reward(tools, ratio=True)(completions=completions, **columns)
    assert ratios[0] > 1 > ratios[3] > 0 == ratios[2] == ratios[4] == ratios[5]
    task = json.dumps({"benchmark": SMALL, "objective": BYTES})
    assert agents.compute_score("optgym", good, task) == pytest.approx(saving)
    with pytest.raises(optgym.errors.BenchmarkNotFoundError):
        agents.reward(completions=[good], benchmark=["builtin-v0/absent"])


def test_the_example_drives_the_tools_from_an_endpoint(tmp_path):
    script = [
        ("start", {"benchmark": SMALL}),
        ("step", "{oops"),
        ("step", {"actions": ["-Oz-compact-inlining"]}),
    ]
    requests = []

    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            message = {"role": "assistant", "content": "I saved 99%."}
            for name, given in script[len(requests) - 1 :][:1]:
                given = given if isinstance(given, str) else json.dumps({"session": "s1", **given})
                message["tool_calls"] = [{"id": name, "function": {"name": name, "arguments": given}}]
            self.send_response(200 if self.path == "/v1/chat/completions" else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        arguments = [ROOT / "examples/language_model.py", SMALL, f"--url={url}", "--model=mock"]
        printed = python(*arguments, cwd=tmp_path, env={**os.environ, "no_proxy": "*", "OPENAI_API_KEY": ""})
        server.shutdown()

    refused, malformed, stepped = (json.loads(each["content"]) for each in requests[-1]["messages"][2::2])
    assert "error" in refused and "JSON" in malformed["error"]["message"]
    assert "rewrite" in [tool["function"]["name"] for tool in requests[0]["tools"]]
    assert printed.endswith(f"Reward: {1 - stepped['cost'] / stepped['baseline']:.4f}\n")


def test_the_shell_completes_and_remembers(tmp_path):
    def converse(*exchanges):
        ours, theirs = pty.openpty()
        settings = {**os.environ, "OPTGYM_CACHE": str(tmp_path), "TERM": "xterm"}
        with subprocess.Popen(
            [COMMAND, "shell"], stdin=theirs, stdout=theirs, stderr=theirs, env=settings
        ) as shell:
            try:
                for keys, expected in [("", "Type help"), *exchanges]:
                    os.write(ours, keys.encode())
                    seen = b""
                    # Keys count only once the editor has the terminal, and has turned on bracketed paste.
                    while not re.search(re.escape(expected.encode()) + rb".*\x1b\[\?2004h.*> ", seen, re.S):
                        assert select.select([ours], [], [], 60)[0], seen
                        seen += os.read(ours, 4096)
                os.write(ours, b"\x04")
                assert shell.wait(60) == 0
            finally:
                shell.kill()
                os.close(ours)
                os.close(theirs)

    converse(
        ("sta\t builtin-v0/base6\t\r", "some_actions"),
        ("step -sro\t\r", "had_effect"),
        ("observe Sourc\t random_b\t\r", "return (uint32_t)"),
    )
    converse(("\x1b[A\x1b[A\x1b[A\r", "some_actions"))
