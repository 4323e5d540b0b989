//! What a server counts, and all the metrics in Prometheus's text format.

use std::time::Duration;

use optgym_runtime::metrics::{self, Counter};

pub(super) static ACTIONS: Counter = Counter::new();
pub(super) static REFUSED_TOKENS: Counter = Counter::new();

/// The upper ends of the buckets of latency, in seconds.
const BUCKETS: [f64; 13] = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];

/// One kind of call.
pub(super) struct Call {
    pub name: &'static str,
    /// The calls that ended in each bucket, and then beyond the last.
    counts: [Counter; BUCKETS.len() + 1],
    microseconds: Counter,
    errors: Counter,
}

macro_rules! calls {
    ($($call:ident = $name:literal,)*) => {
        $(pub(super) static $call: Call = Call {
            name: $name,
            counts: [const { Counter::new() }; BUCKETS.len() + 1],
            microseconds: Counter::new(),
            errors: Counter::new(),
        };)*
        static CALLS: &[&Call] = &[$(&$call),*];
    };
}

calls! {
    GET_VERSION = "GetVersion",
    GET_SPACES = "GetSpaces",
    DESCRIBE = "Describe",
    DESCRIBE_EPISODES = "DescribeEpisodes",
    ADD_BENCHMARK = "AddBenchmark",
    START_SESSION = "StartSession",
    FORK_SESSION = "ForkSession",
    END_SESSION = "EndSession",
    STEP = "Step",
    SEND_SESSION_PARAMETER = "SendSessionParameter",
}

impl Call {
    pub fn record(&self, elapsed: Duration, failed: bool) {
        self.counts[BUCKETS.partition_point(|&end| end < elapsed.as_secs_f64())].increment();
        self.microseconds.add(elapsed.as_micros() as usize);
        if failed {
            self.errors.increment();
        }
    }

    fn histogram(&self) -> String {
        let (name, mut total, mut lines) = (self.name, 0, String::new());
        for (end, count) in BUCKETS.iter().map(f64::to_string).chain(["+Inf".into()]).zip(&self.counts) {
            total += count.get();
            lines += &format!("optgym_call_seconds_bucket{{call=\"{name}\",le=\"{end}\"}} {total}\n");
        }
        let seconds = self.microseconds.get() as f64 / 1e6;
        lines += &format!("optgym_call_seconds_sum{{call=\"{name}\"}} {seconds}\n");
        lines + &format!("optgym_call_seconds_count{{call=\"{name}\"}} {total}\n")
    }
}

fn heading(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP optgym_{name} {help}.\n# TYPE optgym_{name} {kind}\n")
}

pub(super) fn prometheus(sessions: usize) -> String {
    let plain = [
        ("sessions", "Open sessions", sessions as u64),
        ("sessions_expired_total", "Sessions ended for being idle", metrics::EXPIRED_SESSIONS.get()),
        ("steps_total", "Actions in steps that succeeded", ACTIONS.get()),
        ("worker_restarts_total", "Workers found dead or hung", metrics::WORKER_RESTARTS.get()),
        ("cache_hits_total", "Results that a cache had", metrics::CACHE_HITS.get()),
        ("cache_misses_total", "Results that had to be computed", metrics::CACHE_MISSES.get()),
        ("cache_bytes", "What the caches in memory hold", metrics::CACHE_BYTES.get()),
        ("refused_tokens_total", "Requests without the right token", REFUSED_TOKENS.get()),
    ];
    let mut text = String::new();
    for (name, help, value) in plain {
        text += &heading(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        text += &format!("optgym_{name} {value}\n");
    }
    text += &heading("call_errors_total", "counter", "Calls that failed");
    for Call { name, errors, .. } in CALLS {
        text += &format!("optgym_call_errors_total{{call=\"{name}\"}} {}\n", errors.get());
    }
    text += &heading("call_seconds", "histogram", "The time to answer a call");
    CALLS.iter().fold(text, |text, call| text + &call.histogram())
}
