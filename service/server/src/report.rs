//! What a server counts, and all the metrics in Prometheus's text format.

use std::sync::LazyLock;
use std::time::Duration;

use optgym_runtime::metrics::{self, Counter};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{self, ConstCounter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

pub(super) static ACTIONS: Counter = Counter::new();
pub(super) static REFUSED_TOKENS: Counter = Counter::new();

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// The upper ends of the buckets of latency, in seconds.
const BUCKETS: [f64; 13] = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];

type ByCall<M> = LazyLock<Family<[(&'static str, &'static str); 1], M>>;

static SECONDS: ByCall<Histogram> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(BUCKETS)));
static ERRORS: ByCall<counter::Counter> = LazyLock::new(Family::default);

/// One kind of call.
pub(super) struct Call {
    pub name: &'static str,
}

macro_rules! calls {
    ($($call:ident = $name:literal,)*) => {
        $(pub(super) static $call: Call = Call { name: $name };)*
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
        let label = [("call", self.name)];
        SECONDS.get_or_create(&label).observe(elapsed.as_secs_f64());
        if failed {
            ERRORS.get_or_create(&label).inc();
        }
    }
}

pub(super) fn prometheus(sessions: usize) -> String {
    let mut registry = Registry::with_prefix("optgym");
    registry.register("sessions", "Open sessions", ConstGauge::new(sessions as i64));
    let cached = ConstGauge::new(metrics::CACHE_BYTES.get() as i64);
    registry.register("cache_bytes", "What the caches in memory hold", cached);
    for (name, help, counter) in [
        ("sessions_expired", "Sessions ended for being idle", &metrics::EXPIRED_SESSIONS),
        ("steps", "Actions in steps that succeeded", &ACTIONS),
        ("worker_restarts", "Workers found dead or hung", &metrics::WORKER_RESTARTS),
        ("cache_hits", "Results that a cache had", &metrics::CACHE_HITS),
        ("cache_misses", "Results that had to be computed", &metrics::CACHE_MISSES),
        ("refused_tokens", "Requests without the right token", &REFUSED_TOKENS),
    ] {
        registry.register(name, help, ConstCounter::new(counter.get()));
    }
    // A series is there from the start, so that a rate can be taken of its first rise.
    for label in CALLS.iter().map(|call| [("call", call.name)]) {
        drop((SECONDS.get_or_create(&label), ERRORS.get_or_create(&label)));
    }
    registry.register("call_errors", "Calls that failed", ERRORS.clone());
    registry.register("call_seconds", "The time to answer a call", SECONDS.clone());
    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    text
}
