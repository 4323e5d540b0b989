//! The `optgym` executable. The subcommands are in `lib.rs`.

fn main() -> std::process::ExitCode {
    optgym_cli::main()
}
