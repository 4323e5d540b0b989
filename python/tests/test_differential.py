"""The scripts in `compilergym/` print the same under CompilerGym 0.2.5 and under optgym."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND, TOOLS

from optgym import compiler_gym

FOLDER = Path(__file__).with_name("compilergym")
SCRIPTS = sorted({path.stem for path in FOLDER.glob("*.py")} - {"common", "run_all"})


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """The folder of each side's outputs."""
    work, site = tmp_path_factory.mktemp("differential"), TOOLS / "compilergym/site"
    shared = [f"TMPDIR={work}", f"COMPILER_GYM_CACHE={work}/cache", f"COMPILER_GYM_SITE_DATA={site}"]
    shared += [f"COMPILER_GYM_TRANSIENT_CACHE={work}/transient", "PYTHONDONTWRITEBYTECODE=1"]
    commands = {
        "theirs": [TOOLS / "compilergym/run", "env", "PYTHONPATH=", f"SERVICE={COMMAND}", *shared, "python"],
        "ours": ["env", *shared, sys.executable, "-m", "optgym.compiler_gym"],
    }
    for side, command in commands.items():
        (work / side).mkdir()
        subprocess.run([*command, FOLDER / "run_all.py", work / side, *SCRIPTS], check=True, timeout=900)
    return work


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_prints_the_same(script, printed):
    theirs, ours = ((printed / side / script).read_text() for side in ("theirs", "ours"))
    assert theirs
    assert not re.search("Traceback|does not raise|in place of", theirs), theirs
    assert ours.splitlines() == theirs.splitlines()


def test_the_scripts_use_every_wrapper_space_view_and_dataset():
    words = set(re.findall(r"\w+", " ".join((FOLDER / f"{script}.py").read_text() for script in SCRIPTS)))
    modules = [
        compiler_gym,
        compiler_gym.wrappers,
        compiler_gym.spaces,
        compiler_gym.views,
        compiler_gym.datasets,
    ]
    classes = {name for module in modules for name in module.__all__ if name[0].isupper()}
    assert classes - words == {"BenchmarkWithSource"}
    assert len(SCRIPTS) >= 25
