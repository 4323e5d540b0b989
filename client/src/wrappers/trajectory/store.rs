//! The SQLite file of a trajectory log.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind, Options, Result, Value, Verdict};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::LoadOptions;

const FORMAT_VERSION: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"OGTL");
/// How long to wait for other writers.
const PATIENCE: Duration = Duration::from_secs(60);

/// What it takes to start a logged episode again.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EpisodeInfo {
    /// The benchmark's path or URI.
    pub benchmark: String,
    /// How it was loaded.
    pub benchmark_options: LoadOptions,
    /// The hash of its files and flags.
    pub benchmark_digest: String,
    /// The environment's id.
    pub env: String,
    /// The environment's options.
    pub options: Options,
    /// The session parameters that were sent at the reset.
    pub parameters: Vec<(String, String)>,
    /// The compiler's version.
    pub compiler: String,
    /// The action space's name.
    pub action_space: String,
    /// The name of the environment's own reward, if it had one.
    pub reward: Option<String>,
}

/// A reset or a step, as it was logged.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LoggedStep {
    /// The session parameters that were sent before the actions.
    pub parameters: Vec<(String, String)>,
    /// The names of the actions: one, or several for a multistep.
    pub actions: Vec<String>,
    /// The environment's own reward.
    pub reward: f64,
    /// The rewards that the log was asked for, by name.
    pub rewards: BTreeMap<String, f64>,
    /// The observations that the log was asked for, of the state after the actions, by name.
    pub observations: BTreeMap<String, serde_json::Value>,
    /// Whether the actions changed anything.
    pub had_effect: bool,
    /// Whether the episode reached an end of its own.
    pub terminated: bool,
    /// Whether a wrapper inside the log cut it short.
    pub truncated: bool,
    /// What a wrapper inside the log found on validating it.
    pub verdict: Option<Verdict>,
}

/// One logged episode, whole.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trajectory {
    /// Its id in the file.
    pub id: i64,
    /// The episode that it was forked from.
    pub parent: Option<i64>,
    /// How many of `steps` it shares with that episode.
    pub shared_steps: usize,
    /// How it started.
    pub info: EpisodeInfo,
    /// The reset, then each step. A fork's include those from before it was forked.
    pub steps: Vec<LoggedStep>,
}

pub(super) struct Store {
    path: PathBuf,
    connection: Connection,
}

/// Where an episode's next steps go.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    /// `None` until it has a step of its own in the file.
    pub id: Option<i64>,
    pub parent: Option<i64>,
    /// The number of its next step.
    pub next: i64,
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) | None => ErrorKind::InvalidArgument,
        Some(_) => ErrorKind::Io,
    };
    Error::new(kind, format!("{}: {error}", path.display()))
}

/// The file's application id and format version. `None` for an empty file.
fn identity(connection: &Connection) -> rusqlite::Result<Option<(i32, i32)>> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
        FROM pragma_application_id, pragma_user_version";
    let (id, version, tables): (_, _, i64) = connection.query_row(sql, [], |row| row.try_into())?;
    Ok(((id, version, tables) != (0, 0, 0)).then_some((id, version)))
}

impl Store {
    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        // As an absolute path, no name can be taken for a URI or `:memory:`.
        let absolute = std::path::absolute(path).map_err(|error| Error::io(path.display(), error))?;
        let connection =
            Connection::open_with_flags(absolute, flags).map_err(|error| failure(path, error))?;
        connection.busy_timeout(PATIENCE).map_err(|error| failure(path, error))?;
        Ok(Self { path: path.to_owned(), connection })
    }

    fn check_format(&self) -> Result<()> {
        let path = self.path.display();
        match identity(&self.connection).map_err(|error| failure(&self.path, error))? {
            Some((APPLICATION_ID, FORMAT_VERSION)) => Ok(()),
            Some((APPLICATION_ID, version)) => Err(Error::unsupported(format!(
                "{path}: the log has format {version}, and this optgym knows format {FORMAT_VERSION}"
            ))),
            _ => Err(Error::invalid(format!("{path}: this database is not a trajectory log"))),
        }
    }

    /// Opens the file to add to it, making it if need be.
    pub fn for_writing(path: &Path) -> Result<Self> {
        let mut store =
            Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
        store.create_if_empty().map_err(|error| failure(path, error))?;
        store.check_format()?;
        store.use_write_ahead_log().map_err(|error| failure(path, error))?;
        Ok(store)
    }

    fn create_if_empty(&mut self) -> rusqlite::Result<()> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if identity(&transaction)?.is_none() {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
        }
        transaction.commit()
    }

    /// With this, readers do not hold writers up, and a commit does not wait for the disk.
    fn use_write_ahead_log(&self) -> rusqlite::Result<()> {
        let started = Instant::now();
        loop {
            match self.connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL") {
                // Where two processes switch at once, SQLite fails one of them without waiting.
                Err(e)
                    if e.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && started.elapsed() < PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                outcome => return outcome,
            }
        }
    }

    /// Adds all of `steps` to an episode or none, and returns where the next go.
    pub fn append(&mut self, place: Place, info: &EpisodeInfo, steps: &[LoggedStep]) -> Result<Place> {
        append(&mut self.connection, place, info, steps).map_err(|error| failure(&self.path, error))
    }
}

fn append(
    connection: &mut Connection,
    at: Place,
    info: &EpisodeInfo,
    steps: &[LoggedStep],
) -> rusqlite::Result<Place> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let new_episode = || {
        transaction.prepare("INSERT INTO episodes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.insert(
            params![
                at.parent,
                at.next,
                info.benchmark,
                json!(info.benchmark_options).to_string(),
                info.benchmark_digest,
                info.env,
                json!(info.options).to_string(),
                json!(info.parameters).to_string(),
                info.compiler,
                info.action_space,
                info.reward,
            ],
        )
    };
    let id = at.id.map_or_else(new_episode, Ok)?;
    let mut insert = transaction.prepare("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (number, step) in (at.next..).zip(steps) {
        let verdict = step.verdict.clone().map(|verdict| Value::from(verdict).to_json()).unwrap_or_default();
        insert.execute(params![
            id,
            number,
            json!(step.parameters).to_string(),
            json!(step.actions).to_string(),
            step.reward,
            json!(step.rewards).to_string(),
            json!(step.observations).to_string(),
            step.had_effect,
            step.terminated,
            step.truncated,
            verdict["status"].as_str(),
            verdict["detail"].as_str(),
        ])?;
    }
    drop(insert);
    transaction.commit()?;
    Ok(Place { id: Some(id), next: at.next + steps.len() as i64, ..at })
}

/// Reads what [`TrajectoryLog`](super::TrajectoryLog)s have written, or are writing.
pub struct TrajectoryReader(Store);

impl TrajectoryReader {
    /// Opens a log, which it never changes.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let store = Store::connect(path.as_ref(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        store.check_format().map(|()| Self(store))
    }

    /// The ids of the episodes, in the order in which they were first written.
    pub fn ids(&self) -> Result<Vec<i64>> {
        let select = || {
            let mut statement = self.0.connection.prepare("SELECT id FROM episodes ORDER BY id")?;
            statement.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()
        };
        select().map_err(|error| failure(&self.0.path, error))
    }

    /// The episode with this id.
    pub fn get(&self, id: i64) -> Result<Trajectory> {
        trajectory(&self.0.connection, id).map_err(|error| match error {
            rusqlite::Error::QueryReturnedNoRows => {
                Error::invalid(format!("{}: there is no episode {id}", self.0.path.display()))
            }
            error => failure(&self.0.path, error),
        })
    }

    /// Every episode, read one at a time.
    pub fn trajectories(&self) -> Result<impl Iterator<Item = Result<Trajectory>>> {
        Ok(self.ids()?.into_iter().map(|id| self.get(id)))
    }
}

/// An episode's steps, with those of each ancestor from before the line left it.
const WHOLE_EPISODE: &str = "
    WITH RECURSIVE line(id, parent, shared_steps, until) AS (
        SELECT id, parent, shared_steps, NULL FROM episodes WHERE id = ?
        UNION ALL
        SELECT e.id, e.parent, e.shared_steps, line.shared_steps
        FROM episodes e JOIN line ON e.id = line.parent AND e.id < line.id
    )
    SELECT steps.* FROM line CROSS JOIN steps
    WHERE episode = line.id AND (until IS NULL OR number < until) ORDER BY number";

fn trajectory(connection: &Connection, id: i64) -> rusqlite::Result<Trajectory> {
    let steps = connection.prepare(WHOLE_EPISODE)?.query_map([id], step)?.collect::<Result<_, _>>()?;
    connection.query_row("SELECT * FROM episodes WHERE id = ?", [id], |row| {
        let info = EpisodeInfo {
            benchmark: row.get("benchmark")?,
            benchmark_options: from_json(row, "benchmark_options")?,
            benchmark_digest: row.get("benchmark_digest")?,
            env: row.get("env")?,
            options: from_json(row, "options")?,
            parameters: from_json(row, "parameters")?,
            compiler: row.get("compiler")?,
            action_space: row.get("action_space")?,
            reward: row.get("reward")?,
        };
        let shared_steps = row.get::<_, u32>("shared_steps")? as usize;
        Ok(Trajectory { id, parent: row.get("parent")?, shared_steps, info, steps })
    })
}

fn step(row: &Row<'_>) -> rusqlite::Result<LoggedStep> {
    let detail = row.get::<_, Option<String>>("verdict_detail")?.unwrap_or_default();
    let verdict = row.get::<_, Option<String>>("verdict")?.map(|status| {
        let fields = Value::dict([("status", status.into()), ("detail", detail.into())]);
        Verdict::try_from(fields).map_err(|error| unreadable(row, "verdict", error))
    });
    Ok(LoggedStep {
        parameters: from_json(row, "parameters")?,
        actions: from_json(row, "actions")?,
        reward: row.get("reward")?,
        rewards: from_json(row, "rewards")?,
        observations: from_json(row, "observations")?,
        had_effect: row.get("had_effect")?,
        terminated: row.get("terminated")?,
        truncated: row.get("truncated")?,
        verdict: verdict.transpose()?,
    })
}

fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(|error| unreadable(row, column, error))
}

fn unreadable(
    row: &Row<'_>,
    column: &str,
    error: impl std::error::Error + Send + Sync + 'static,
) -> rusqlite::Error {
    let index = row.as_ref().column_index(column).unwrap_or_default();
    rusqlite::Error::FromSqlConversionFailure(index, rusqlite::types::Type::Text, Box::new(error))
}
