//! For `optgym reduce`: commands that reach a state with the stock tools, and `spirv-reduce`.

use std::path::Path;
use std::time::Duration;

use optgym_proto::{Error, Options, Result, position_by_name};
use optgym_runtime::process::shell_line;
use optgym_runtime::reduction::{Reducer, ReproducerRequest};
use spirv::Op;

use super::binary::Shader;
use super::input::{COMPILED, Origin};
use super::session::Session;
use super::tools::Tools;
use crate::kernel::STORED;

pub(super) const SPIRV_REDUCE: Reducer = Reducer {
    name: "spirv-reduce",
    extensions: &["spv"],
    command: |task| {
        let program = tools(task.options).find("spirv-reduce")?.to_string_lossy().into_owned();
        // It would stop at 2,500 candidates. The caller has limits of its own.
        let rest = ["--step-limit=1000000000", task.file, "-o", "reduced.spv", "--", task.test];
        Ok([program].into_iter().chain(rest.map(String::from)).collect())
    },
    strict_flags: &[],
    undefined_signs: Some(undefined_uses),
};

fn tools(options: &Options) -> Tools {
    Tools { folder: options.get("tools").map(Into::into), timeout: Duration::from_secs(60) }
}

/// The uses of undefined values. Once variables are in registers, a read of one that was never written is one too.
fn undefined_uses(options: &Options, file: &Path) -> Result<usize> {
    let bytes = std::fs::read(file).map_err(|error| Error::io(file.display(), error))?;
    let promote =
        ["--merge-return", "--inline-entry-points-exhaustive", "--scalar-replacement=0", "--ssa-rewrite"];
    let flags = [&promote[..], &["--eliminate-dead-code-aggressive"]].concat();
    let Ok(shader) = Shader::new(bytes.into()).and_then(|shader| tools(options).optimise(&shader, &flags))
    else {
        return Ok(usize::MAX);
    };
    let (mut undefined, mut written, mut unwritten) = (0, Vec::new(), Vec::new());
    for instruction in shader.instructions() {
        match (instruction.op(), &instruction.operands[..]) {
            (Some(Op::Undef), _) => undefined += 1,
            // An array that is indexed by a variable stays in memory.
            (Some(Op::Variable), &[_, id, class]) if OWN_MEMORY.contains(&class) => unwritten.push((id, id)),
            (Some(Op::AccessChain | Op::InBoundsAccessChain), &[_, id, base, ..]) => {
                let variable =
                    unwritten.iter().find(|(pointer, _)| *pointer == base).map(|(_, variable)| *variable);
                unwritten.extend(variable.map(|variable| (id, variable)));
            }
            (Some(Op::Store), &[pointer, ..]) => written.push(pointer),
            _ => {}
        }
    }
    let is_written =
        |variable| unwritten.iter().any(|(pointer, of)| *of == variable && written.contains(pointer));
    Ok(undefined + unwritten.iter().filter(|&&(pointer, of)| pointer == of && !is_written(of)).count())
}

const OWN_MEMORY: [u32; 3] = {
    use spirv::StorageClass::{Function, Private, Workgroup};
    [Function as u32, Private as u32, Workgroup as u32]
};

/// Leaves `tuned.spv` or `tuned.tcm` in the benchmark's folder.
pub(super) fn script(session: &Session, request: &ReproducerRequest) -> Result<String> {
    let Session { spirv, input, .. } = session;
    let (unit, mut log) = (input.unit(), session.log.clone());
    if let Some(action) = &request.failing_action {
        let (flag, parts) =
            action.split_once('@').map_or((&**action, None), |(flag, parts)| (flag, Some(parts)));
        position_by_name("action", flag, session.actions().iter())?;
        let all = || Ok((0..input.shaders.len()).collect());
        let positions = parts.map_or_else(all, |parts| session.positions(parts.split(',')))?;
        log.extend(positions.into_iter().map(|at| (flag.to_owned(), at)));
    }
    let source = shell_line([format!("./{}", unit.path().unwrap_or_default())]);
    let mut lines = match &input.origin {
        Origin::Binary => vec![format!("cat {source} > copy.spv && mv copy.spv {COMPILED}")],
        Origin::Source(words) => {
            let (folder, up) =
                (format!("./{}", unit.directory), "../".repeat(unit.directory.split_terminator('/').count()));
            vec![format!("(cd {} && {} -o {up}{COMPILED})", shell_line([folder]), shell_line(words))]
        }
        Origin::Taichi(module) => vec![match module.loose_files() {
            Some(files) => {
                format!("rm -f unoptimised.tcm && zip -q -0 -nw unoptimised.tcm -- {}", shell_line(files))
            }
            None => format!("cat {source} > copy.tcm && mv copy.tcm unoptimised.tcm"),
        }],
    };
    lines.push(match input.module() {
        Some(_) => "unzip -q -o unoptimised.tcm -d tuned".into(),
        None => format!("cp {COMPILED} tuned.spv"),
    });

    let file = |at: usize| {
        input.module().map_or("tuned.spv".into(), |module| format!("tuned/{}", module.path(&input.names[at])))
    };
    let tool = |name| spirv.tools.find(name).map(|path| shell_line([path.to_string_lossy()]));
    let (opt, seconds) = (tool("spirv-opt")?, spirv.tools.timeout.as_secs_f64());
    let limit = if request.failing_action.is_some() {
        format!("timeout --verbose {seconds} ")
    } else {
        String::new()
    };
    for (flag, at) in &log {
        let file = file(*at);
        lines.push(format!(
            "{limit}{opt} {}",
            shell_line(input.flags().into_iter().chain([flag, &*file, "-o", &file]))
        ));
    }
    for at in (0..input.shaders.len()).filter(|at| log.iter().any(|(_, changed)| changed == at)) {
        lines.push(format!(
            "{} {}",
            tool("spirv-val")?,
            shell_line(input.rules.flags.iter().chain([&file(at)]))
        ));
    }
    lines.extend(
        input.module().map(|_| "rm -f tuned.tcm && (cd tuned && zip -q -0 -r -D ../tuned.tcm .)".into()),
    );
    if request.compare {
        lines.extend(comparison(session));
    }
    Ok(lines.join("\n") + "\n")
}

/// No stock tool runs a compute shader, so optgym does. It applies no pass here.
fn comparison(Session { spirv, input, .. }: &Session) -> Vec<String> {
    let extension = if input.module().is_some() { "tcm" } else { "spv" };
    let (mut lines, mut benchmark) = (vec!["try() {".to_owned()], format!("$1.{extension}"));
    if input.spec.is_some() {
        let defined = input.unit().flags.iter().filter(|flag| !flag.starts_with("-I"));
        let flags = shell_line([format!("flags = {}", serde_json::json!(Vec::from_iter(defined)))]);
        lines.push(format!(
            "  printf '%s\\n' \"sources = ['{benchmark}']\" {flags} | cat - {STORED} > $1.toml"
        ));
        benchmark = "$1.toml".into();
    }
    let device = spirv
        .device
        .wanted
        .iter()
        .map(|name| format!(" --option {}", shell_line([format!("device={name}")])));
    let (run, device) =
        (format!("\"${{OPTGYM:-optgym}}\" run {benchmark} --env {}", super::ID), String::from_iter(device));
    lines.push(format!("  {run}{device} --observe outcome --observe outputs --json > $1.json"));
    let rest = [
        "  tr , '\\n' < $1.json > $1.out",
        "}",
        "try unoptimised",
        "try tuned",
        "diff unoptimised.out tuned.out | head -n 20",
        "cmp unoptimised.out tuned.out",
    ];
    lines.extend(rest.map(String::from));
    lines
}
