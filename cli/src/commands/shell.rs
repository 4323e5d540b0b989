mod completion;
mod line;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use optgym::agents::{Settings, Toolbox};
use optgym::{Error, Result};
use optgym_service::{Permissions, cache_folder, envs};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use serde_json::{Value as Json, json};

use self::completion::Completion;
use crate::args::key_value;
use crate::output::{complain, print, print_table};

/// The verbs that are no tool, each with what follows it and what it does.
const OWN_VERBS: [[&str; 3]; 4] = [
    ["more", "", "Shows the next page."],
    ["use", "SESSION", "Goes on with another session."],
    ["help", "[VERB]", "Shows this."],
    ["quit", "", "Ends the shell, as Ctrl-D does."],
];

#[derive(clap::Args)]
pub struct Args {
    /// A benchmark to start on
    benchmark: Option<String>,

    /// The environment of a session that names none
    #[arg(long, default_value = envs::DEFAULT)]
    env: String,

    /// Set one of that environment's options; `optgym envs` lists them
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    options: Vec<(String, String)>,

    /// Print each reply as one JSON object
    #[arg(long)]
    json: bool,
}

struct Shell {
    toolbox: Arc<Toolbox>,
    prints_json: bool,
    session: Option<String>,
    /// The call that gives the next page.
    more: Option<(String, Json)>,
    interrupt: Arc<AtomicBool>,
    has_failed: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut settings = Settings::default();
    (settings.env, settings.options) = (args.env, args.options.into_iter().collect());
    (settings.folders, settings.permissions) = (None, Permissions::ALL);
    settings.search_time = Duration::from_secs(24 * 3600);
    let (toolbox, interrupt) = (Arc::new(Toolbox::new(settings)?), Arc::<AtomicBool>::default());
    let mut shell =
        Shell { toolbox, prints_json: args.json, session: None, more: None, interrupt, has_failed: false };
    args.benchmark.map_or(Ok(()), |benchmark| shell.call("start", json!({ "benchmark": benchmark })))?;
    if std::io::stdin().is_terminal() {
        return shell.converse().map_err(|error| Error::io("the terminal", std::io::Error::other(error)));
    }
    for line in std::io::stdin().lines() {
        let line = line.map_err(|error| Error::io("cannot read the commands", error))?;
        if !line.trim_start_matches('\u{feff}').split('\r').all(|line| shell.obey(line)) {
            break;
        }
    }
    Ok(super::exit_code(!shell.has_failed))
}

impl Shell {
    fn converse(&mut self) -> rustyline::Result<ExitCode> {
        let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true);
        let mut editor =
            Editor::<Completion, FileHistory>::with_config(config.max_history_size(1000)?.build())?;
        let history = cache_folder("shell").map(|folder| folder.join("history")).ok();
        let _ = history.as_ref().map(|file| editor.load_history(file));
        // Ctrl-C gives up the command that is running, and no more.
        signal_hook::flag::register(signal_hook::consts::SIGINT, self.interrupt.clone())?;
        eprintln!("Type help for the verbs, and Tab to complete one.");
        loop {
            editor.set_helper(Some(Completion {
                toolbox: self.toolbox.clone(),
                session: self.session.clone(),
            }));
            let line = match editor.readline(&format!("{}> ", self.session.as_deref().unwrap_or("optgym"))) {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
                line => line?,
            };
            let _ = history.as_ref().map(|file| editor.append_history(file));
            self.interrupt.store(false, Ordering::Relaxed);
            if !self.obey(&line) {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }

    /// Returns whether to go on.
    fn obey(&mut self, line: &str) -> bool {
        let words = shlex::split(line.trim()).ok_or_else(|| Error::invalid("a quote is not closed"));
        let outcome =
            words.and_then(|words| match words.split_first().map(|(verb, rest)| (verb.as_str(), rest)) {
                None => Ok(true),
                Some(("quit" | "exit", _)) => Ok(false),
                Some((verb, rest)) => self.carry_out(verb, rest).map(|()| true),
            });
        outcome.unwrap_or_else(|error| {
            self.has_failed = true;
            match self.prints_json {
                true => drop(print(json!({ "error": error }))),
                false => complain(&error, &error),
            }
            true
        })
    }

    fn carry_out(&mut self, verb: &str, words: &[String]) -> Result<()> {
        let tools = self.toolbox.tools();
        match (verb, words) {
            ("help", _) => line::help(&tools, words.first()),
            ("more", _) => {
                let (tool, arguments) =
                    self.more.take().ok_or_else(|| Error::invalid("there is no further page"))?;
                self.call(&tool, arguments)
            }
            ("use", [id]) if self.toolbox.choices(None, "session").contains(id) => {
                self.session = Some(id.clone());
                Ok(())
            }
            ("use", _) => {
                Err(Error::invalid(format!("use takes one of {:?}", self.toolbox.choices(None, "session"))))
            }
            _ => self.call(verb, line::arguments(&tools, verb, words, self.session.as_deref())?),
        }
    }

    fn call(&mut self, tool: &str, mut arguments: Json) -> Result<()> {
        let mut reply = self.toolbox.call(tool, &arguments, &self.interrupt)?;
        match tool {
            "start" | "fork" => self.session = reply["session"].as_str().map(String::from),
            "close" => self.session = self.toolbox.choices(None, "session").pop(),
            _ => {}
        }
        self.more = reply["page"].as_u64().filter(|_| !reply["more"].is_null()).map(|page| {
            arguments["page"] = json!(page + 1);
            (tool.into(), arguments)
        });
        if self.prints_json {
            return print(reply);
        } else if let Json::String(text) = reply["text"].take() {
            print(text.trim_end())?;
            let (page, pages) = (&reply["page"], &reply["pages"]);
            return self.more.iter().try_for_each(|_| print(format!("(page {page} of {pages}; type more)")));
        }
        let fields = reply["value"].as_object().or(reply.as_object()).into_iter().flatten();
        let fields = fields.filter(|(key, _)| *key != "session" || reply["value"].is_object());
        let rows = fields.map(|(key, value)| vec![key.clone(), line::shown(value)]);
        print_table("  ", &rows.filter(|row| !row[1].is_empty()).collect::<Vec<_>>())
    }
}
