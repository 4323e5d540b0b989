import contextlib
import io
import json

import compiler_gym
from common import folder, make, show

out = folder()
with contextlib.redirect_stdout(io.StringIO()):
    best = compiler_gym.random_search(
        lambda: make("llvm-ic-v0"), outdir=out, total_runtime=1.5, patience=60, nproc=1
    )
with best:
    metadata = json.loads((out / "random_search.json").read_text())
    names = (out / "random_search_best_actions.txt").read_text().split()
    show({key: metadata[key] for key in ["env", "benchmark", "reward", "patience"]})
    show(best.episode_reward > 0, best.action_space.to_string(best.actions).split() == names)
    show(sorted(path.name for path in out.glob("random_search*")))
