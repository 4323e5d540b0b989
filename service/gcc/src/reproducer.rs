//! A script that shows a failure with GCC alone.

use optgym_proto::Result;
use optgym_proto::bundle::Profile;
use optgym_runtime::process::shell_line;
use optgym_runtime::reduction::{ReproducerRequest, comparison};
use optgym_runtime::sources::{self, Language};

use super::session::Session;
use super::space::Flags;

/// The script that reaches the state. A choice never fails: only the compilation after it does.
pub(super) fn script(
    Session { gcc, input, choices, timeout, .. }: &Session,
    request: &ReproducerRequest,
) -> Result<String> {
    let (flags, gcc) = (gcc.space.flags(choices), &gcc.toolchain);
    let build = shell_line(["sh", "-c", &input.command_line(gcc, &flags)]);
    let mut lines = vec![format!("timeout --verbose {} {build}", timeout.as_secs_f64())];
    if !request.compare {
        return Ok(lines.remove(0) + "\n");
    }
    lines.splice(0..0, [input.command_line(gcc, &Flags::default()), "mv tuned.o unoptimised.o".into()]);

    let up = |directory: &str| "../".repeat(directory.split_terminator('/').count());
    let (bundle, mut objects) = (&input.bundle, vec!["$1.o".to_owned()]);
    let stock = Flags::level(if bundle.profile == Profile::Speed { "-O2" } else { "-Os" });
    for (index, source) in input.fixed.iter().enumerate() {
        let (folder, object) = (&source.unit.directory, format!("other-{index}.o"));
        let args = shell_line(source.args(&stock).into_iter().chain([sources::argument(&source.unit)]));
        lines.push(gcc.shown(folder, |_| format!("{args} -c -o {}{object}", up(folder))));
        objects.push(object);
    }
    let folder = &bundle.units[0].directory;
    let is_cxx = input.tuned.iter().chain(&input.fixed).any(|source| source.language == Language::Cxx);
    let extras = [is_cxx.then_some("-lstdc++"), gcc.is_in_container().then_some("-static"), Some("-lm")];
    let rest = flags.before.iter().chain(&flags.after).chain(&bundle.link_flags).map(String::as_str);
    let (rest, up) = (shell_line(rest.chain(extras.into_iter().flatten())), up(folder));
    let objects: Vec<_> = objects.iter().map(|object| format!("{up}{object}")).collect();
    let link = gcc.shown(folder, |_| format!("{} {rest} -o {up}$1.run/program", objects.join(" ")));
    lines.extend(comparison(bundle, &link));
    Ok(lines.join("\n") + "\n")
}
