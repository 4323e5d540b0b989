CREATE TABLE episodes (
    id INTEGER PRIMARY KEY,
    -- A fork's steps begin with those of its parent that are numbered below shared_steps.
    parent INTEGER REFERENCES episodes CHECK (parent < id),
    shared_steps INTEGER NOT NULL,
    benchmark TEXT NOT NULL,
    benchmark_options TEXT NOT NULL, -- JSON object
    benchmark_digest TEXT NOT NULL,
    env TEXT NOT NULL,
    options TEXT NOT NULL,           -- JSON object
    parameters TEXT NOT NULL,        -- JSON list of [key, value], sent at the reset
    compiler TEXT NOT NULL,
    action_space TEXT NOT NULL,
    reward TEXT                      -- the name of what steps.reward holds
) STRICT;

CREATE TABLE steps (
    episode INTEGER NOT NULL REFERENCES episodes,
    number INTEGER NOT NULL,         -- 0 is the reset
    parameters TEXT NOT NULL,        -- JSON list of [key, value], sent before the actions
    actions TEXT NOT NULL,           -- JSON list of names
    reward REAL NOT NULL,
    rewards TEXT NOT NULL,           -- JSON object, by name
    observations TEXT NOT NULL,      -- JSON object, by name, of the state after the actions
    had_effect INTEGER NOT NULL,
    terminated INTEGER NOT NULL,
    truncated INTEGER NOT NULL,
    verdict TEXT CHECK (verdict IN ('passed', 'failed', 'not_run')),
    verdict_detail TEXT,
    PRIMARY KEY (episode, number)
) STRICT;
