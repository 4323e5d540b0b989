//! What the server and its descendants use, and whether that grows.

use std::path::Path;

use super::server::OwnServer;

/// Each thing that is measured, with the growth that means nothing, as one more compiler may happen to be running.
const MEASURES: [(&str, u64); 5] =
    [("server_mib", 8), ("total_mib", 64), ("descriptors", 32), ("processes", 16), ("disk_kib", 1024)];
/// The last third of a run may use this much more than the second, in percent. In the first, caches fill.
const GROWTH: u64 = 10;
/// The last third may be this much above the other two, in percent, and still be called flat.
const WOBBLE: u64 = 2;
/// The median of fewer than three samples in a third is mostly chance.
const MIN_SAMPLES: usize = 9;

/// The server's pool of threads grows in bursts, and this many of them come to hold 1 MiB in stacks and freed blocks.
const THREADS_IN_A_MIB: u64 = 4;

/// The measures, and the server's threads.
pub struct Usage([u64; MEASURES.len()], u64);

impl Usage {
    pub fn of(server: &OwnServer) -> Self {
        // Its share of the executable's pages moves as other programs come and go, and can hide no leak.
        let (own, descendants) = (memory(server.pid(), "Anonymous:"), server.descendants());
        let pids = descendants.iter().map(|process| process.pid).chain([server.pid()]);
        let total: u64 = pids.map(|pid| memory(pid, "Pss:")).sum();
        let count =
            |name| std::fs::read_dir(format!("/proc/{}/{name}", server.pid())).map_or(0, Iterator::count);
        Self(
            [
                own >> 10,
                total >> 10,
                count("fd") as u64,
                descendants.len() as u64,
                size(server.folder()) >> 10,
            ],
            count("task") as u64,
        )
    }
}

/// In KiB. Under `Pss`, a page that processes share is split between them.
fn memory(pid: u32, field: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let figure = |line: &str| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok();
    text.lines().find_map(figure).unwrap_or(0)
}

fn size(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).into_iter().flatten();
    entries.filter_map(|entry| Some(entry.metadata().ok()?.len())).sum()
}

pub struct Trend {
    pub name: &'static str,
    /// The median in each third of the run.
    pub thirds: [u64; 3],
    pub peak: u64,
    pub course: Course,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    Flat,
    /// By too little to tell a leak from a cache that is still filling.
    Rises,
    /// By enough to fail the soak.
    Grows,
    /// There are too few samples, or they are of several servers, each of which started afresh.
    Unknown,
}

impl Course {
    fn of([first, middle, last]: [u64; 3], slack: u64) -> Self {
        let before = first.max(middle);
        if last > middle + slack.max(middle * GROWTH / 100) {
            Self::Grows
        } else if (first < middle && middle < last) || last > before + before * WOBBLE / 100 {
            Self::Rises
        } else {
            Self::Flat
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Flat => "flat",
            Self::Rises => "rises",
            Self::Grows => "grows",
            Self::Unknown => "unknown",
        }
    }
}

pub fn trends(samples: &[Usage], restarts: u64) -> Vec<Trend> {
    let of_threads = samples.iter().map(|usage| usage.1).max().unwrap_or(0) / THREADS_IN_A_MIB;
    let trend = |(at, &(name, slack)): (usize, &(&'static str, u64))| {
        let slack = slack + if name.ends_with("_mib") { of_threads } else { 0 };
        let mut values: Vec<_> = samples.iter().map(|usage| usage.0[at]).collect();
        let thirds = std::array::from_fn(|third| {
            let part = &mut values[third * samples.len() / 3..(third + 1) * samples.len() / 3];
            part.sort_unstable();
            part.get(part.len() / 2).copied().unwrap_or(0)
        });
        let course = match Course::of(thirds, slack) {
            _ if samples.len() < MIN_SAMPLES => Course::Unknown,
            Course::Flat if restarts > 0 => Course::Unknown,
            course => course,
        };
        Trend { name, thirds, peak: values.into_iter().max().unwrap_or(0), course }
    };
    MEASURES.iter().enumerate().map(trend).collect()
}

pub fn table(trends: &[Trend]) -> Vec<Vec<String>> {
    let row = |trend: &Trend| {
        let figures = trend.thirds.iter().chain([&trend.peak]).map(u64::to_string);
        let verdict = match trend.course {
            Course::Flat => "flat",
            Course::Rises => "still rises",
            Course::Grows => "GROWS",
            Course::Unknown => "too short to tell",
        };
        [trend.name.to_owned()].into_iter().chain(figures).chain([verdict.to_owned()]).collect()
    };
    let heading = ["", "first third", "second", "last", "peak"].map(String::from).into();
    [heading].into_iter().chain(trends.iter().map(row)).collect()
}

/// What a soak that has passed has not shown, if anything.
pub fn caveat(trends: &[Trend]) -> Option<String> {
    let open = trends.iter().filter(|trend| matches!(trend.course, Course::Rises | Course::Unknown));
    let names: Vec<_> = open.map(|trend| trend.name).collect();
    (!names.is_empty())
        .then(|| format!("no server ran for long enough to show that these level off: {}", names.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_leak_is_told_from_a_cache_that_fills() {
        let samples: Vec<_> = (0..60).map(|at| Usage([100 + at, 50 * at.min(15), 100, 10, 0], 4)).collect();
        let courses: Vec<_> = trends(&samples, 0).iter().map(|trend| trend.course.name()).collect();
        assert_eq!(courses, ["grows", "flat", "flat", "flat", "flat"]);
    }

    #[test]
    fn what_a_pool_of_threads_can_hold_is_no_leak() {
        for (threads, course) in [(4, Course::Grows), (70, Course::Rises)] {
            let samples: Vec<_> =
                (0..9).map(|at| Usage([[24, 29, 39][at / 3], 9, 9, 9, 9], threads)).collect();
            assert_eq!(trends(&samples, 0)[0].course, course);
        }
    }

    /// The trends of a run whose server holds so many MiB in each third.
    fn holding(thirds: [u64; 3], samples: usize, restarts: u64) -> Vec<Trend> {
        let samples: Vec<_> =
            (0..samples).map(|at| Usage([thirds[3 * at / samples], 9, 9, 9, 9], 4)).collect();
        trends(&samples, restarts)
    }

    #[test]
    fn memory_that_still_rises_is_not_called_flat() {
        for thirds in [[14, 19, 23], [14, 15, 16], [14, 14, 20], [500, 505, 510]] {
            let trends = holding(thirds, 60, 0);
            assert_eq!(table(&trends)[1][5], "still rises", "{thirds:?}");
            assert!(caveat(&trends).unwrap().ends_with(": server_mib"));
        }
        for thirds in [[14, 23, 23], [233, 259, 255], [212, 211, 213]] {
            let trends = holding(thirds, 60, 0);
            assert_eq!((&*table(&trends)[1][5], caveat(&trends)), ("flat", None), "{thirds:?}");
        }
    }

    #[test]
    fn a_few_samples_or_a_restarted_server_show_no_trend() {
        for (samples, restarts) in [(0, 0), (1, 0), (8, 0), (60, 1)] {
            assert_eq!(table(&holding([20; 3], samples, restarts))[1][5], "too short to tell");
        }
    }
}
