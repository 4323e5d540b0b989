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
