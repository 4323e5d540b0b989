use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use optgym::recipe::{Call, Language};
use tracing::level_filters::LevelFilter;

/// The compiler's arguments, if this process was started as `optgym cc`, as `optgym c++`, or through a link
/// called `optgym-cc` or `optgym-c++`. They are all the compiler's, so they never pass through clap.
pub fn invocation() -> Option<(Language, Vec<OsString>)> {
    let language = |name: &str| match name {
        "cc" => Some(Language::C),
        "c++" => Some(Language::Cxx),
        _ => None,
    };
    let mut args = std::env::args_os();
    let program = args.next()?;
    let linked = Path::new(&program).file_name()?.to_str()?.strip_prefix("optgym-").and_then(language);
    // sccache asks a command's first word what compiler it is, and gives up on one that does not say.
    if linked.is_none() && std::env::args_os().nth(1).is_some_and(|first| first == "-E") {
        return Some((Language::C, ["cc".into()].into_iter().chain(args).collect()));
    }
    let language = linked.or_else(|| language(args.next()?.to_str()?))?;
    Some((language, args.collect()))
}

pub fn log_level() -> LevelFilter {
    std::env::var("OPTGYM_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::WARN)
}

pub fn run(language: Language, args: Vec<OsString>) -> ExitCode {
    let mut notices = String::new();
    let notice = |text: &str| notices += &format!("optgym: notice: {text}\n");
    match Call::new(language, args).and_then(|call| call.run(notice)) {
        Ok(finished) => {
            // One write keeps these lines together under `make -j`.
            let _ = std::io::stdout().write_all(&finished.stdout);
            let _ = std::io::stderr().write_all(&[&finished.stderr, notices.as_bytes()].concat());
            finished.status.into()
        }
        Err(error) => {
            eprintln!("optgym: error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// What `optgym help cc` shows.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  make CC=\"optgym cc\" CXX=\"optgym c++\"\n  \
    make CC=\"optgym cc arm-none-eabi-gcc\"\n  \
    cmake -DCMAKE_C_COMPILER=clang -DCMAKE_C_COMPILER_LAUNCHER=\"optgym;cc\" ..\n\n\
    The recipe is the nearest optgym-recipe.toml above each source, or the file in OPTGYM_RECIPE.")]
pub struct Args {
    /// The compiler's arguments, which may start with the compiler to use [default: clang]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub args: Vec<OsString>,
}
