//! The tools' way to the disk: loading and saving within the operator's folders.

use std::path::Path;

use optgym_proto::{Error, Result};
use serde_json::{Value as Json, json};

use super::Toolbox;
use super::call::joined;
use super::session::Session;
use crate::benchmark::{self, paths, roots};
use crate::search::SearchResult;
use crate::{Benchmark, LoadOptions};

impl Toolbox {
    fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.settings.folders {
            Some(folders) => roots::within(folders, work),
            None => work(),
        }
    }

    /// Relative paths start from the first folder.
    fn options(&self, name: &str, mut options: LoadOptions) -> Result<LoadOptions> {
        options.directory = self.settings.folders.iter().flatten().next().cloned();
        if benchmark::is_command(name) {
            self.settings.permissions.need_commands("a compiler command as a benchmark")?;
        }
        benchmark::check_place(name, &options).map(|()| options)
    }

    pub(super) fn load(&self, name: &str, options: &LoadOptions) -> Result<Benchmark> {
        self.within(|| Benchmark::load_with(name, &self.options(name, options.clone())?))
    }

    pub(super) fn expand(&self, name: &str) -> Result<Vec<String>> {
        self.within(|| Benchmark::expand(name, &self.options(name, LoadOptions::default())?))
    }

    /// It replaces no file but an earlier result, and saves nothing that is known to be wrong.
    pub(super) fn save(&self, session: &mut Session, path: &Path) -> Result<Json> {
        let path =
            self.settings.folders.iter().flatten().next().map_or(path.into(), |folder| folder.join(path));
        self.within(|| roots::check(&path))?;
        let refuse = |why: &str| Err(Error::invalid(format!("{} was not written: {why}", path.display())));
        let extension = paths::extension(&path);
        if !matches!(&*extension, "json" | "toml") {
            return refuse("a result's name ends in .json, and a recipe's in .toml");
        } else if path.is_symlink()
            || extension == "json" && path.exists() && SearchResult::load_all(&path).is_err()
        {
            return refuse("it is a link, or some other file than a result");
        }
        let judgement = session.judge()?;
        let Some(result) = judgement.result.as_ref().filter(|_| judgement.is_sound) else {
            return refuse(judgement.verdict.reason().unwrap_or_default());
        };
        let saved = match &*extension {
            "json" => SearchResult::save_all(std::slice::from_ref(result), &path).map(|()| json!({}))?,
            _ if session.has_rewrite() => {
                return refuse("a recipe holds no rewrite; put that in the source itself");
            }
            _ => self.record(session, result, &path)?,
        };
        Ok(joined(joined(judgement.to_json(), saved), json!({ "saved": path.to_string_lossy() })))
    }

    #[cfg(feature = "llvm")]
    fn record(&self, session: &Session, result: &SearchResult, path: &Path) -> Result<Json> {
        // The build's own command is run too, with the flags that a benchmark leaves out.
        let mut permissions = self.settings.permissions;
        permissions.flags = true;
        let work = || {
            let recorder = crate::recipe::Recorder::new(path)?;
            let (name, options) = (session.benchmark.name(), session.benchmark.options());
            let words =
                benchmark::as_written(name, options)?.map(|written| written.arguments).unwrap_or_default();
            permissions.check_arguments("clang", &optgym_service::process::shell_line(words))?;
            let (folders, scratch) =
                (self.settings.folders.clone().unwrap_or_default(), [std::env::temp_dir()]);
            optgym_service::process::widened(&folders, &scratch, || {
                recorder.record_replayed(&session.benchmark, result)
            })
        };
        let recorded =
            self.within(work)?.ok_or_else(|| Error::invalid("there is no gain to put in a recipe"))?;
        Ok(
            json!({ "plain_bytes": recorded.plain_bytes, "tuned_bytes": recorded.tuned_bytes, "note": recorded.note }),
        )
    }

    #[cfg(not(feature = "llvm"))]
    fn record(&self, _: &Session, _: &SearchResult, _: &Path) -> Result<Json> {
        Err(Error::unsupported("this program was built without recipes"))
    }
}
