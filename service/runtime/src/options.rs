//! Reading an environment's `KEY=VALUE` options, so that a mistyped key or value is an error.

use std::time::Duration;

use optgym_proto::{Error, Options, Result, position_by_name};

use crate::Permissions;

const MAX_THREADS: usize = 1024;

/// The options that an environment was opened with. Each is taken as it is read, and any left over is an error that
/// offers the nearest of those asked for.
pub struct OptionReader {
    unread: Options,
    known: Vec<String>,
    /// Those of the clients of the environment that is being opened.
    pub(crate) permissions: Permissions,
}

impl OptionReader {
    #[doc(hidden)]
    pub fn new(options: &Options) -> Self {
        Self { unread: options.clone(), known: Vec::new(), permissions: Permissions::default() }
    }

    /// Whether an option that has yet to be read was given.
    pub fn is_given(&self, key: &str) -> bool {
        self.unread.contains_key(key)
    }

    /// The option as it was given.
    pub fn text(&mut self, key: &str) -> Option<String> {
        self.known.push(key.to_owned());
        self.unread.remove(key)
    }

    /// The option as `parse` reads it. `expected` describes a good value.
    pub fn parsed<T>(
        &mut self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let wrong = || Error::invalid(format!("option {key}={text}: expected {expected}"));
        parse(text.trim()).map(Some).ok_or_else(wrong)
    }

    /// One of `choices`. The first is the default.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let find = |text: &str| choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value);
        Ok(self.parsed(key, &names.join(" or "), find)?.unwrap_or(choices[0].1))
    }

    /// A switch that is off unless given.
    pub fn flag(&mut self, key: &str) -> Result<bool> {
        let parse = |text: &str| match text.to_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Some(true),
            "false" | "off" | "no" | "0" => Some(false),
            _ => None,
        };
        Ok(self.parsed(key, "true or false", parse)?.unwrap_or(false))
    }

    /// A time with a unit, such as `30s`, or in plain seconds.
    pub fn duration(&mut self, key: &str, default: Duration) -> Result<Duration> {
        Ok(self.parsed(key, "a time such as 30s", parse_duration)?.unwrap_or(default))
    }

    /// A size in bytes, with an optional K, M or G for powers of 1024.
    pub fn bytes(&mut self, key: &str, default: usize) -> Result<usize> {
        Ok(self.parsed(key, "a size such as 512M", parse_bytes)?.unwrap_or(default))
    }

    /// The option `threads`, which is one for each core unless given.
    #[doc(hidden)]
    pub fn threads(&mut self) -> Result<usize> {
        let count = |text: &str| text.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
        Ok(self.parsed("threads", &format!("1 to {MAX_THREADS}"), count)?.unwrap_or(crate::cores()))
    }

    /// Every option called `PREFIX.NAME`, as (name, value).
    pub fn family(&mut self, prefix: &str) -> Vec<(String, String)> {
        self.known.push(format!("{prefix}.NAME"));
        let prefix = format!("{prefix}.");
        let (members, rest): (Options, Options) =
            std::mem::take(&mut self.unread).into_iter().partition(|(key, _)| key.starts_with(&prefix));
        self.unread = rest;
        members.into_iter().map(|(key, value)| (key[prefix.len()..].to_owned(), value)).collect()
    }

    /// Refuses any option that nothing has asked for.
    pub(crate) fn finish(self) -> Result<()> {
        self.unread.keys().try_for_each(|key| position_by_name("option", key, self.known.iter()).map(drop))
    }
}

/// A size in bytes, with an optional K, M or G for powers of 1024.
pub(crate) fn parse_bytes(text: &str) -> Option<usize> {
    parse_size::Config::new().with_binary().parse_size(text).ok()?.try_into().ok()
}

/// A time from 1 ms to a year, with a unit or as plain seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let allowed = Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3600);
    seconds().or_else(|| humantime::parse_duration(text).ok()).filter(|time| allowed.contains(time))
}
