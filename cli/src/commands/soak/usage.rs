//! What the server and its descendants use, and whether that grows.

use std::path::Path;

use super::server::OwnServer;

/// Each thing that is measured, with the growth that means nothing, as one more compiler may happen to be running.
const MEASURES: [(&str, u64); 5] =
    [("server_mib", 8), ("total_mib", 64), ("descriptors", 32), ("processes", 16), ("disk_kib", 1024)];
/// The last third of a run may use this much more than the second, in percent. In the first, caches fill.
const GROWTH: u64 = 10;

pub struct Usage([u64; MEASURES.len()]);

impl Usage {
    pub fn of(server: &OwnServer) -> Self {
        // Its share of the executable's pages moves as other programs come and go, and can hide no leak.
        let (own, descendants) = (memory(server.pid(), "Anonymous:"), server.descendants());
        let pids = descendants.iter().map(|process| process.pid).chain([server.pid()]);
        let total: u64 = pids.map(|pid| memory(pid, "Pss:")).sum();
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", server.pid())).map_or(0, Iterator::count);
        Self([
            own >> 10,
            total >> 10,
            descriptors as u64,
            descendants.len() as u64,
            size(server.folder()) >> 10,
        ])
    }
}

/// In KiB. Under `Pss`, a page that processes share is split between them.
fn memory(pid: u32, field: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let figure = |line: &str| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok();
    text.lines().find_map(figure).unwrap_or(0)
}

fn size(folder: &Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let of = |entry: std::fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(metadata.len() + if metadata.is_dir() { size(&entry.path()) } else { 0 })
    };
    entries.filter_map(of).sum()
}

pub struct Trend {
    pub name: &'static str,
    /// The median in each third of the run.
    pub thirds: [u64; 3],
    pub peak: u64,
    pub is_flat: bool,
}

pub fn trends(samples: &[Usage]) -> Vec<Trend> {
    let trend = |(at, &(name, slack)): (usize, &(&'static str, u64))| {
        let mut values: Vec<_> = samples.iter().map(|usage| usage.0[at]).collect();
        let thirds = std::array::from_fn(|third| {
            let part = &mut values[third * samples.len() / 3..(third + 1) * samples.len() / 3];
            part.sort_unstable();
            part.get(part.len() / 2).copied().unwrap_or(0)
        });
        let [_, middle, last] = thirds;
        let is_flat = last <= middle + slack.max(middle * GROWTH / 100);
        Trend { name, thirds, peak: values.into_iter().max().unwrap_or(0), is_flat }
    };
    MEASURES.iter().enumerate().map(trend).collect()
}

pub fn table(trends: &[Trend]) -> Vec<Vec<String>> {
    let row = |trend: &Trend| {
        let figures = trend.thirds.iter().chain([&trend.peak]).map(u64::to_string);
        let verdict = if trend.is_flat { "flat" } else { "GROWS" };
        [trend.name.to_owned()].into_iter().chain(figures).chain([verdict.to_owned()]).collect()
    };
    let heading = ["", "first third", "second", "last", "peak"].map(String::from).into();
    [heading].into_iter().chain(trends.iter().map(row)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_leak_is_told_from_a_cache_that_fills() {
        let samples: Vec<_> = (0..60).map(|at| Usage([100 + at, 50 * at.min(15), 100, 10, 0])).collect();
        let flat: Vec<_> = trends(&samples).iter().map(|trend| trend.is_flat).collect();
        assert_eq!(flat, [false, true, true, true, true]);
    }
}
