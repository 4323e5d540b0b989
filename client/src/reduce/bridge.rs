//! Running an outside reducer with a test that is answered in this process.
//!
//! The test that the reducer runs is a script that hands over the candidate, and waits for the answer on a named
//! pipe. So the environment stays warm, programs run in its sandbox, and a reducer needs to know nothing of it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use optgym_proto::{Error, Exit, Options, Result};
use optgym_service::process::{Command, Scratch, shell_line};
use optgym_service::reduction::{Reducer, ReducerRun};
use rustix::fs::{CWD, Mode, mkfifoat};

pub(super) struct Run<'a> {
    pub reducer: &'a Reducer,
    pub options: &'a Options,
    pub extension: &'a str,
    pub contents: &'a [u8],
    pub is_run: bool,
    pub time: Duration,
}

/// Opened both ways, a named pipe never blocks on opening and never ends, whatever becomes of the other side.
fn open_pipe(path: &Path) -> std::io::Result<File> {
    File::options().read(true).write(true).open(path)
}

fn new_pipe(path: &Path) -> std::io::Result<File> {
    mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
    open_pipe(path)
}

/// Runs a command until a line comes down the pipe. Its supervisor then ends all that it started.
///
/// The shell stays to take the signal, which a reducer might catch. After `SIGKILL` the command would be run again.
const UNTIL_STOPPED: &str = "(read -r line <mailbox/stop; kill -TERM $$) & \"$@\"; exit";

impl Run<'_> {
    /// Has `judge` say of each candidate file whether it still fails, or `None` to stop. The caller keeps the
    /// best that it has seen, so it does not matter how the reducer ends or where it writes. Returns whether it
    /// ran its course.
    pub fn serve(&self, mut judge: impl FnMut(&Path) -> Result<Option<bool>>) -> Result<bool> {
        let failed =
            |error: std::io::Error| Error::io(format!("cannot talk to {}", self.reducer.name), error);
        let (scratch, extension) = (Scratch::new()?, self.extension);
        let (file, mailbox) = (format!("input.{extension}"), scratch.path().join("mailbox"));
        scratch.write(&file, self.contents)?;
        let script = format!(
            "#!/bin/sh\nset -e\nbox={}\ncp \"${{1:-{file}}}\" \"$box/$$.{extension}\"\nrm -f \"$box/$$\"\n\
             mkfifo \"$box/$$\"\nexec 3<>\"$box/$$\"\necho $$ >\"$box/requests\"\nread -r answer <&3\n\
             exit \"$answer\"\n",
            shell_line([mailbox.to_string_lossy()])
        );
        let test = scratch.write("test.sh", script)?;
        let prepare = || {
            fs::set_permissions(&test, PermissionsExt::from_mode(0o700))?;
            fs::create_dir(&mailbox)?;
            Ok((new_pipe(&mailbox.join("requests"))?, new_pipe(&mailbox.join("stop"))?))
        };
        let (requests, stop) = prepare().map_err(failed)?;

        let job = ReducerRun {
            options: self.options,
            file: &file,
            test: &test.to_string_lossy(),
            is_run: self.is_run,
        };
        let shell = Command::new("sh").args(["-c", UNTIL_STOPPED, "sh"]).once();
        let command = shell.args((self.reducer.command)(&job)?).within(&scratch).timeout(self.time);
        std::thread::scope(|scope| {
            let reducer = scope.spawn(|| {
                let output = command.output();
                let _ = (&requests).write_all(b"\n");
                output
            });
            let mut answer_all = || {
                for id in BufReader::new(&requests).lines() {
                    let id = id.map_err(failed)?;
                    if id.is_empty() {
                        return Ok(true);
                    }
                    let (reply, candidate) = (mailbox.join(&id), mailbox.join(format!("{id}.{extension}")));
                    let Some(fails) = judge(&candidate)? else { break };
                    let answer: &[u8] = if fails { b"0\n" } else { b"1\n" };
                    open_pipe(&reply).and_then(|mut pipe| pipe.write_all(answer)).map_err(failed)?;
                    let _ = (fs::remove_file(reply), fs::remove_file(candidate));
                }
                Ok(false)
            };
            let has_ended: Result<bool> = answer_all();
            let _ = (&stop).write_all(b"\n");
            let output = reducer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            let has_ended = has_ended?;
            match has_ended && !matches!(output.exit, Exit::Code(0) | Exit::TimedOut) {
                true => Err(command.failure(&output).context(self.reducer.name)),
                false => Ok(has_ended && output.exit != Exit::TimedOut),
            }
        })
    }
}
