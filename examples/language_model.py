"""A language model tunes a program with optgym's tools, through any OpenAI-compatible endpoint.

    python examples/language_model.py --url http://localhost:8000/v1 --model NAME builtin-v0/json

If the endpoint needs a key, it is read from OPENAI_API_KEY. The model sees the program's source and code.
"""

import argparse
import json
import os
import sys
import urllib.request
from typing import Any

from optgym.agents import Tools

PROMPT = """Make this program's cost smaller than the baseline, and keep it right.
Call validate on your best session, and then say what you did. This session has been started for you:
{}"""


def ask(url: str, **request: Any) -> Any:
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("OPENAI_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    call = urllib.request.Request(
        f"{url.rstrip('/')}/chat/completions", json.dumps(request).encode(), headers
    )
    with urllib.request.urlopen(call, timeout=600) as response:
        return json.load(response)["choices"][0]["message"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Has a language model tune a program.")
    parser.add_argument("benchmark", nargs="?", default="builtin-v0/json", help="or a file under this folder")
    parser.add_argument("--url", required=True, help="the endpoint, up to and with /v1")
    parser.add_argument("--model", required=True)
    parser.add_argument("--objective", default="ObjectTextSizeBytes")
    parser.add_argument("--turns", type=int, default=30)
    arguments = parser.parse_args()

    with Tools(".", search_seconds=0) as tools:
        state = tools.start(arguments.benchmark, objective=arguments.objective)
        if "error" in state:
            sys.exit(state["error"]["message"])
        # Without `start`, every session is a fork of this one, so the model cannot pick an easier task.
        offered = [each for each in tools.schemas if each["function"]["name"] not in ("start", "save")]
        names = [each["function"]["name"] for each in offered]
        messages = [{"role": "user", "content": PROMPT.format(json.dumps(state))}]
        session, rewards = state["session"], []
        for _ in range(arguments.turns):
            message = ask(arguments.url, model=arguments.model, messages=messages, tools=offered)
            messages.append(message)
            if not message.get("tool_calls"):
                print(message.get("content") or "")
                break
            for call in message["tool_calls"]:
                name, given = call["function"]["name"], call["function"]["arguments"]
                reply = tools.call(name, given) if name in names else {"error": f"the tools are {names}"}
                print(f"{name} {given!s:.100}\n  {json.dumps(reply):.200}")
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(reply)})
                session = reply.get("session", session)
                rewards.append(reply.get("reward", 0.0))
        # The figure is optgym's own, whatever the model has said.
        print(f"Reward: {max([*rewards, tools.validate(session).get('reward', 0.0)]):.4f}")


if __name__ == "__main__":
    main()
