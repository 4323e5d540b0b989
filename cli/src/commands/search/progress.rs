//! What is shown while searches run: a bar for each, and a line as each ends.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use optgym::Result;
use optgym::search::Progress;
use optgym::suite::{Event, Outcome};
use optgym_service::lock;

use crate::output::{complain, figure, naming, one_line, print, saving};

/// With more searches than this at once, the others have no bar.
const MAX_BARS: usize = 16;

pub struct Display {
    count: usize,
    prints_json: bool,
    screen: MultiProgress,
    state: Mutex<State>,
}

struct State {
    bars: HashMap<String, ProgressBar>,
    ended: usize,
    printed: Result<()>,
}

impl Display {
    pub fn new(count: usize, prints_json: bool) -> Self {
        let state = Mutex::new(State { bars: HashMap::new(), ended: 0, printed: Ok(()) });
        Self { count, prints_json, screen: MultiProgress::new(), state }
    }

    pub fn show(&self, event: Event<'_>) {
        let state = &mut *lock(&self.state);
        match event {
            Event::Notice(text) => self.screen.suspend(|| eprintln!("notice: {}", one_line(text))),
            Event::Progress(name, progress) => self.advance(state, name, progress),
            Event::Ended(outcome) => {
                state.ended += 1;
                state.bars.remove(&outcome.benchmark).inspect(|bar| self.screen.remove(bar));
                self.screen.suspend(|| self.announce(state.ended, outcome));
            }
            Event::Settled(Outcome { result: Ok(result), .. })
                if self.prints_json && state.printed.is_ok() =>
            {
                state.printed = self.screen.suspend(|| print(result.to_json()));
            }
            _ => {}
        }
    }

    /// Whether all results could be printed.
    pub fn finish(self) -> Result<()> {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner).printed
    }

    fn advance(&self, State { bars, .. }: &mut State, name: &str, progress: Progress) {
        if !bars.contains_key(name) && bars.len() < MAX_BARS {
            let style = ProgressStyle::with_template("{prefix} [{bar:24}] {elapsed} {wide_msg}")
                .expect("the template is valid");
            let bar = self.screen.add(ProgressBar::new(1000).with_style(style.progress_chars("=> ")));
            bar.set_prefix(one_line(&Path::new(name).file_name().unwrap_or_default().to_string_lossy()));
            bars.insert(name.to_owned(), bar.with_finish(ProgressFinish::AndClear));
        }
        if let Some(bar) = bars.get(name) {
            bar.set_position((progress.fraction * 1000.0) as u64);
            let (best, saving) = (figure(progress.best), 100.0 * progress.saving);
            bar.set_message(format!("{} steps, best {best}, saving {saving:.1}%", progress.steps));
        }
    }

    fn announce(&self, ended: usize, Outcome { benchmark, result, resumed, recorded, errors, .. }: &Outcome) {
        let name = one_line(benchmark);
        if let Ok(result) = result
            && (self.count > 1 || *resumed)
        {
            let earlier = if *resumed { ", from the earlier run" } else { "" };
            eprintln!("[{ended}/{}] {name}: {}{earlier}", self.count, saving(result));
        }
        if let Some(note) = recorded.as_ref().and_then(|recorded| recorded.note.as_ref()) {
            eprintln!("notice: {name}: {}", one_line(note));
        }
        for error in result.as_ref().err().into_iter().chain(errors) {
            let text = naming(&error.to_string(), benchmark);
            match self.count == 1 || error.message().contains(benchmark) {
                true => complain(error, text),
                false => complain(&error.clone().context(benchmark), format_args!("{name}: {text}")),
            }
        }
    }
}
