//! The limits of a process, in one table. `OPTGYM_LIMITS=sessions=100,program_size=64M` changes them, as does
//! [`configure`].

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Options, Result};

use crate::options::{OptionReader, parse_bytes, parse_duration};

const VARIABLE: &str = "OPTGYM_LIMITS";

static LIMITS: OnceLock<Result<Limits>> = OnceLock::new();

/// How one kind of limit is read and shown.
struct Unit<T> {
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
    show: fn(T) -> String,
}

const COUNT: Unit<usize> =
    Unit { expected: "a whole number", parse: |text| text.parse().ok(), show: |count| count.to_string() };
const BYTES: Unit<usize> = Unit { expected: "a size such as 512M", parse: parse_bytes, show: show_bytes };
const TIME: Unit<Duration> = Unit {
    expected: "a time such as 30s",
    parse: parse_duration,
    show: |time| humantime::format_duration(time).to_string(),
};

macro_rules! limits {
    ($(#[doc = $what:literal] $name:ident: $type:ty = $unit:ident($default:literal),)*) => {
        /// Every limit. Sizes are in bytes.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Limits {
            $(#[doc = $what] pub $name: $type,)*
        }

        impl Limits {
            fn read(options: &mut OptionReader) -> Result<Self> {
                Ok(Self {$(
                    $name: options
                        .parsed(stringify!($name), $unit.expected, $unit.parse)?
                        .unwrap_or_else(|| ($unit.parse)($default).expect("the defaults are well formed")),
                )*})
            }

            /// Each limit's name, value and meaning.
            pub fn rows(&self) -> Vec<(&'static str, String, &'static str)> {
                vec![$((stringify!($name), ($unit.show)(self.$name), $what.trim()),)*]
            }
        }
    };
}

limits! {
    /// One benchmark, with all its files
    program_size: usize = BYTES("1G"),
    /// The files in one benchmark
    program_files: usize = COUNT("200000"),
    /// One request to a server
    message_size: usize = BYTES("2G"),
    /// The levels of lists and dictionaries in an action, an observation or a space
    nesting: usize = COUNT("24"),
    /// The open sessions of one service
    sessions: usize = COUNT("65536"),
    /// How long a server keeps a session that nobody uses
    session_idle_time: Duration = TIME("1h"),
    /// The actions in one step
    actions_per_call: usize = COUNT("100000"),
    /// The observations or session parameters in one call
    queries_per_call: usize = COUNT("4096"),
    /// The calls in one batch
    calls_per_batch: usize = COUNT("65536"),
    /// The actions in one episode
    episode_length: usize = COUNT("10000000"),
    /// The instructions that any module may grow to
    ir_instructions: usize = COUNT("1000000"),
    /// How many times its first size a module may grow to, where that is more
    ir_growth: usize = COUNT("20"),
    /// The time of a child process, where its environment sets none
    child_time: Duration = TIME("5m"),
    /// The longest time limit that a benchmark or a session parameter may ask for
    requested_time: Duration = TIME("1h"),
    /// The address space of a child process, where its environment sets none
    child_memory: usize = BYTES("16G"),
    /// What a compiler prints
    child_output: usize = BYTES("1G"),
    /// Each file that a compiler writes
    child_file_size: usize = BYTES("4G"),
    /// What a benchmark's program prints, and each file that it writes
    run_output: usize = BYTES("256M"),
    /// What any archive may unpack to
    archive_size: usize = BYTES("64M"),
    /// How many times its own size an archive may unpack to, where that is more
    archive_growth: usize = COUNT("200"),
    /// The benchmarks that a service keeps by name
    benchmark_cache: usize = BYTES("256M"),
    /// The caches and snapshots of an environment, where the option cache_size is not given
    memory_cache: usize = BYTES("2G"),
    /// The datasets and models that are installed in the cache folder
    disk_cache: usize = BYTES("128G"),
    /// How long a server that is told to stop waits for the calls under way
    drain_time: Duration = TIME("5s"),
    /// How long a client waits for a server that has gone to come back
    reconnect_time: Duration = TIME("1m"),
}

impl Default for Limits {
    fn default() -> Self {
        Self::read(&mut OptionReader::new(&Options::new())).expect("there is nothing to misread")
    }
}

impl Limits {
    /// The defaults, under `OPTGYM_LIMITS`, under `changes`.
    fn with(changes: &Options) -> Result<Self> {
        let listed = std::env::var(VARIABLE).unwrap_or_default();
        let pair = |pair: &str| {
            let wrong = || Error::invalid(format!("{VARIABLE}: expected NAME=VALUE, not {pair:?}"));
            pair.split_once('=').map(|(name, value)| (name.trim().into(), value.into())).ok_or_else(wrong)
        };
        let pairs = listed.split(',').filter(|pair| !pair.trim().is_empty());
        let mut all = pairs.map(pair).collect::<Result<Options>>()?;
        all.extend(changes.clone());
        let mut reader = OptionReader::new(&all);
        let limits = Self::read(&mut reader).and_then(|limits| reader.finish().map(|()| limits));
        limits.map_err(|error| error.context("limits"))
    }

    /// The most instructions that a module which began with `initial` may have.
    pub fn max_instructions(&self, initial: usize) -> usize {
        self.ir_instructions.max(initial.saturating_mul(self.ir_growth))
    }
}

/// The limits of this process. If `OPTGYM_LIMITS` is malformed they are the defaults, and no environment opens.
pub fn get() -> &'static Limits {
    static DEFAULTS: OnceLock<Limits> = OnceLock::new();
    settled().as_ref().unwrap_or_else(|_| DEFAULTS.get_or_init(Limits::default))
}

/// As [`get`], but a malformed `OPTGYM_LIMITS` is an error.
pub fn checked() -> Result<&'static Limits> {
    settled().as_ref().map_err(Clone::clone)
}

fn settled() -> &'static Result<Limits> {
    LIMITS.get_or_init(|| Limits::with(&Options::new()))
}

/// Changes limits by name. It must come before anything has read them.
pub fn configure(changes: &Options) -> Result<()> {
    let wanted = Limits::with(changes)?;
    if LIMITS.get_or_init(|| Ok(wanted.clone())).as_ref() != Ok(&wanted) {
        return Err(Error::invalid("the limits are already in use, and cannot be changed"));
    }
    Ok(())
}

/// The refusal for passing the limit called `name`. `what` is such as `the step has 12 actions`.
pub fn exceeded(name: &str, what: impl fmt::Display) -> Error {
    let row = get().rows().into_iter().find(|(known, ..)| *known == name);
    let value = row.map(|(_, value, _)| value).unwrap_or_default();
    let message = format!("{what}, over the limit {name}={value}; --limit or {VARIABLE} changes it");
    Error::new(ErrorKind::LimitExceeded, message)
}

/// Refuses a value or a space with too many levels. `what` is such as `an action`.
#[doc(hidden)]
pub fn check_nesting(what: &str, depth: usize) -> Result<()> {
    if depth > 0 && depth > get().nesting {
        return Err(exceeded("nesting", format_args!("{what} has {depth} levels")));
    }
    Ok(())
}

/// A time limit that a client has asked for, unless it is too long.
pub fn requested_time(time: Duration) -> Result<Duration> {
    if time > get().requested_time {
        return Err(exceeded("requested_time", format_args!("a time limit of {time:?} was asked for")));
    }
    Ok(time)
}

fn show_bytes(bytes: usize) -> String {
    let units = [(1 << 30, "G"), (1 << 20, "M"), (1 << 10, "K")];
    let exact = units.into_iter().find(|&(size, _)| bytes > 0 && bytes.is_multiple_of(size));
    exact.map_or_else(|| bytes.to_string(), |(size, unit)| format!("{}{unit}", bytes / size))
}
