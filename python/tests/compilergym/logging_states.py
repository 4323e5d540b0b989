import pickle
import sqlite3
import zlib

from common import folder, make, raises, show
from compiler_gym.wrappers import SynchronousSqliteLogger

path = folder() / "logs" / "states.db"
with SynchronousSqliteLogger(make("llvm-autophase-ic-v0"), db_path=path) as env:
    show(env.reset()[:3], env.step(103)[2], env.step(103)[2])
    raises(NotImplementedError, env.fork)
database = sqlite3.connect(path)
for table in ["States", "Observations"]:
    show([column[1] for column in database.execute(f"PRAGMA table_info({table})")])
show(database.execute("SELECT * FROM States ORDER BY actions").fetchall())
for state, count, ir, graph, *vectors in database.execute("SELECT * FROM Observations ORDER BY state_id"):
    show(state, count, len(zlib.decompress(ir)), len(pickle.loads(zlib.decompress(graph))), vectors)
