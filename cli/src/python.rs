//! Handing the command over to Python, for a compiler that is written in it.

use std::ffi::OsString;
use std::process::Command;

/// The value of `--env`, if that is `FILE.py` or `FILE.py:CLASS`.
pub fn python_environment(words: &[OsString]) -> Option<&str> {
    let mut words =
        words.iter().take_while(|word| *word != "--").map(|word| word.to_str().unwrap_or_default());
    let flag = words.find(|word| *word == "--env" || word.starts_with("--env="))?;
    let env = flag.strip_prefix("--env=").or_else(|| words.next())?;
    let is_python = |file: &str| file.to_ascii_lowercase().ends_with(".py");
    (is_python(env) || env.rsplit_once(':').is_some_and(|(file, _)| is_python(file))).then_some(env)
}

/// The same command in Python, if it needs that. An installed wheel has its interpreter beside this executable.
pub fn interpreter_for(words: &[OsString]) -> Option<Command> {
    python_environment(words)?;
    let beside = std::env::current_exe().map(|own| own.with_file_name("python3")).ok();
    let mut python = Command::new(beside.filter(|path| path.exists()).unwrap_or("python3".into()));
    python.args(["-m", "optgym"]).args(&words[1..]);
    Some(python)
}
