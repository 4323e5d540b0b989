"""Search and replay."""

import pytest
from support import SMALL, command, started

import optgym


def test_a_search_equals_the_commands_and_replays(tmp_path):
    env, seen = started(), []
    result = optgym.search(SMALL, env, steps=60, seed=3, progress=seen.append)
    expected = command("search", SMALL, "--steps", 60, "--seed", 3)
    assert (result.best, result.actions, result.validated) == (expected["best"], expected["actions"], True)
    assert result.saving == pytest.approx(1 - result.best / result.baseline)
    assert env.observe("IrInstructionCount") == result.best
    assert all(0 <= progress.fraction <= 1 for progress in seen)

    (tmp_path / "result.json").write_text(result.to_json())
    assert optgym.load_results(tmp_path / "result.json") == [result]
    assert optgym.replay(result).fields["same_figure"]
    assert not optgym.replay(result, benchmark="builtin-v0/sha256").fields["same_benchmark"]


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({"time": 1}, TypeError),
        ({"steps": 1, "seconds": 1}, ValueError),
        ({"seconds": -1}, ValueError),
        ({"jobs": 0}, ValueError),
        ({"strategy": "psychic"}, ValueError),
    ],
)
def test_bad_settings(arguments, kind):
    with pytest.raises(kind):
        optgym.search("example-v0/foo", "example-v0", **arguments)


def test_experimental_actions_are_used_for_bytes_only_on_request(tmp_path):
    prior = tmp_path / "prior.json"
    prior.write_text('{"format_version": 1, "starts": [["-Oz", "-mergefunc"]], "sequences": []}')
    body = "(int *p) { for (int i = 0; i < p[0]; i++) p[i + 1] = p[i] * 7 + i / 3; return p[5]; }"
    source = tmp_path / "twins.c"
    source.write_text(f"int f{body}\nint g{body}\n")
    found = [
        optgym.search(source, objective="ObjectTextSizeBytes", steps=1, prior=prior, experimental=asked)
        for asked in (False, True)
    ]
    assert [result.fields.get("experimental_actions") for result in found] == [None, ["-mergefunc"]]
