//! Taichi modules. Taichi itself wrote each fixture, and `taichi-results.json`: see `export.py` beside them.

use optgym::ErrorKind;
use optgym_service::envs::taichi::metadata::{Access, BufferKind, ByArgument};
use optgym_service::envs::taichi::{Graphs, Metadata, Module};

use super::*;

/// The same kernels in three layouts: `offset_in_mem`, `args_type_` with plain lists, and keyed lists.
pub const RELEASES: [&str; 3] = ["taichi-1.4.tcm", "taichi-1.6.tcm", "taichi-1.7.tcm"];

/// Unpacks an archive with Info-ZIP, and returns the new folder.
fn unzipped(folder: &Folder, archive: &Path, name: &str) -> PathBuf {
    stdout(Command::new("unzip").arg("-q").arg(archive).arg("-d").arg(folder.join(name)));
    folder.join(name)
}

pub fn check_saxpy_and_total(builder: &EnvBuilder, archive: &Path) {
    let folder = Folder::new();
    let kernel = "global = [1000]\nargs = [\n{ name = 'a', type = 'float', value = 2.5 },\n\
        { name = 'x', type = 'float', count = 1000, fill = 'index' },\n\
        { name = 'g.y', type = 'float', count = 1000, values = [1, -1] },\n]";
    let mut env = started(builder.clone(), manifest(&folder, archive, kernel));
    let results = outputs(&mut env);
    assert_close(
        &results["g.y"],
        (0..1000).map(|at| 2.5 * f64::from(at) + if at % 2 == 0 { 1.0 } else { -1.0 }),
    );
    assert_eq!(results["total.return"], serde_json::json!([499_500.0]));
    assert_eq!(env.validate().unwrap(), Verdict::Passed);
}

/// Gives each kernel the data that `export.py` does.
pub fn check_against_taichi(builder: &EnvBuilder, archive: &Path) {
    let taichi: Json = serde_json::from_slice(&bytes(fixture("taichi-results.json"))).unwrap();
    let module = Module::from_archive(bytes(archive.into()).into()).unwrap();
    // Taichi 1.4 has no names for its arguments, and its graphs are not read.
    let is_oldest = module.graphs.0.is_empty();
    let name = |kernel: &str, name: &str, at: usize| {
        if is_oldest { format!("{kernel}.{at}") } else { format!("{kernel}.{name}") }
    };
    let counted = "type = 'float', count = 12, fill = 'index'";
    let mut args = vec![
        (name("fill", "base", 0), "type = 'int', value = 3".to_owned()),
        (name("fill", "step", 1), "type = 'float', value = 0.5".into()),
        ("weigh.heat".into(), format!("type = 'float', values = {}", taichi["heat"])),
        ("weigh.wind".into(), format!("type = 'int', values = {}", taichi["wind"])),
        (name("shift", "points", 0), counted.into()),
        (name("shift", "plane", 1), counted.into()),
        (name("shift", "by", 2), "type = 'float', value = 1.5".into()),
        (name("wide", "factor", 0), "type = 'long', value = 5_000_000_000".into()),
        (name("wide", "counts", 1), "type = 'long', count = 5, fill = 'index'".into()),
    ];
    // There the graph's two textures are one. Here the second is given what the first must come to hold.
    let painted: Vec<_> = (0..12).map(|texel| f64::from(texel % 4 * 3 + texel / 4 + 1)).collect();
    let picture = Vec::from_iter(painted.iter().flat_map(|&red| [red, 0.0, 0.0, 0.0]));
    if !is_oldest {
        args.push(("round.plane".into(), counted.into()));
        args.push(("round.picture".into(), format!("type = 'float', values = {picture:?}")));
    }
    let args: Vec<_> = args.iter().map(|(name, rest)| format!("{{ name = '{name}', {rest} }}")).collect();
    let folder = Folder::new();
    let mut env = started(
        builder.clone(),
        manifest(&folder, archive, &format!("global = [4, 3]\nargs = [{}]", args.join(","))),
    );
    let results = outputs(&mut env);
    let ours = [
        "fill.heat".into(),
        "fill.wind".into(),
        "weigh.return".into(),
        name("shift", "plane", 1),
        name("wide", "counts", 1),
    ];
    for (ours, theirs) in ours.iter().zip(["heat", "wind", "weigh", "shift", "wide"]) {
        assert_eq!(results[ours], taichi[theirs], "{archive:?}: {ours}");
    }
    if !is_oldest {
        assert_eq!((numbers(&results["round.canvas"]), &results["round.plane"]), (painted, &taichi["round"]));
    }
    assert_eq!(env.validate().unwrap(), Verdict::Passed);
}

#[test]
fn the_kernels_and_the_graph_give_the_right_results() {
    check_saxpy_and_total(&spirv(), &fixture("saxpy-and-total.tcm"));
}

#[test]
fn fields_textures_and_wide_integers_give_what_taichi_gives_in_each_layout() {
    RELEASES.iter().for_each(|name| check_against_taichi(&spirv(), &fixture(name)));
}

#[test]
fn metadata_comes_back_byte_for_byte() {
    let folder = Folder::new();
    for name in RELEASES.into_iter().chain(["saxpy-and-total.tcm"]) {
        let module = unzipped(&folder, &fixture(name), name);
        let written = std::fs::read_to_string(module.join("metadata.json")).unwrap();
        let mut metadata = Metadata::parse(written.as_bytes()).unwrap();
        assert_eq!(metadata.to_json(), written, "{name}");
        if let Ok(graphs) = std::fs::read_to_string(module.join("graphs.json")) {
            assert_eq!(Graphs::parse(graphs.as_bytes()).unwrap().to_json(), graphs, "{name}");
        }
        if !RELEASES.contains(&name) {
            continue;
        }
        // It comes back from the structures, and not from a copy of the text.
        let wind = &metadata.fields[1];
        assert_eq!((&*wind.field_name, &*wind.shape, wind.mem_offset_in_parent), ("wind", &[8, 4][..], 256));
        assert_eq!(
            (&*metadata.required_caps[0].key, metadata.required_caps[0].value),
            ("spirv_has_int64", 1)
        );
        let paint = metadata.kernels.iter().find(|kernel| kernel.name.starts_with("paint")).unwrap();
        let (texture, plane) = (&paint.tasks[0].texture_binds[0], &paint.tasks[0].buffer_binds[0].buffer);
        assert_eq!((texture.is_storage, texture.arg_id.position()), (true, Some(0)));
        assert_eq!((plane.kind, plane.root_id.position()), (BufferKind::NDARRAY, Some(1)));
        assert_eq!(paint.context.access.get(1), Some(&Access(1)));
        assert_eq!(matches!(paint.context.arguments, ByArgument::Keyed(_)), name == "taichi-1.7.tcm");
        metadata.fields[0].shape = vec![63];
        assert_eq!(metadata.to_json(), written.replacen(r#""shape":[64]"#, r#""shape":[63]"#, 1));
    }
}

/// Info-ZIP's listing of each file's mode, method, time and name, in order.
fn listing(archive: &Path) -> Vec<String> {
    let lines = stdout(Command::new("zipinfo").arg("-T").arg(archive));
    let columns = |line: &str| [0, 5, 6, 7].map(|at| line.split_whitespace().nth(at).unwrap()).join(" ");
    lines.lines().filter(|line| line.starts_with('-')).map(columns).collect()
}

#[test]
fn a_tuned_archive_has_smaller_kernels_with_the_same_results_and_is_otherwise_unchanged() {
    let folder = Folder::new();
    let (original, tuned) = (fixture("saxpy-and-total.tcm"), folder.join("tuned.tcm"));
    let result = folder.json(
        &[&["search", original.to_str().unwrap(), "--steps=30", "--output=tuned.tcm"], &ON_CPU[..]].concat(),
    );
    assert!(result["validated"] == true && result["best"].as_u64() < result["baseline"].as_u64(), "{result}");
    check_saxpy_and_total(&spirv(), &tuned);

    assert_eq!((listing(&tuned), listing(&tuned).len()), (listing(&original), 8));
    let (before, after, mut size) =
        (unzipped(&folder, &original, "before"), unzipped(&folder, &tuned, "after"), 0);
    for name in before.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        let (old, new) = (bytes(before.join(&name)), bytes(after.join(&name)));
        assert!(if name.ends_with(".spv") { new.len() < old.len() } else { new == old }, "{name}");
        if name.ends_with(".spv") {
            stock(&folder, &format!("spirv-val --target-env vulkan1.1 after/{name}"));
            size += new.len();
        }
    }
    assert_eq!(result["best"], size);
}

#[test]
#[ignore = "long"]
fn taichis_own_runtime_loads_a_tuned_archive_and_gets_the_right_results() {
    let (folder, original) = (Folder::new(), fixture("saxpy-and-total.tcm"));
    let tools = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools");
    let mut compile = Command::new("c++");
    compile.arg(fixture("taichi-host.cpp")).arg("-I").arg(tools.join("taichi/include"));
    stdout(compile.arg(tools.join("taichi/lib/libtaichi_c_api.so")).arg("-o").arg(folder.join("host")));
    for module in [original.clone(), unzipped(&folder, &original, "folder")] {
        let search = ["search", module.to_str().unwrap(), "--steps=100", "--output=tuned.tcm"];
        let result = folder.json(&[&search[..], &ON_CPU].concat());
        assert!(result["best"].as_u64() < result["baseline"].as_u64(), "{result}");
        let mut host = Command::new(folder.join("host"));
        host.arg("tuned.tcm").current_dir(folder.path()).env("LD_LIBRARY_PATH", tools.join("taichi/lib"));
        let printed = stdout(host.env("MESA_SHADER_CACHE_DISABLE", "true"));
        assert!(printed.ends_with("3.5 7 10.5 14\n"), "{printed}");
    }
}

#[test]
fn an_action_can_be_limited_to_one_task_and_stock_tools_reach_the_same_module() {
    let folder = Folder::new();
    let original = unzipped(&folder, &fixture("taichi-1.6.tcm"), "a module");
    let mut env = started(spirv(), &original);
    let sizes = |env: &mut CompilerEnv| env.observe("shader_sizes").unwrap().to_json();
    let mut expected = sizes(&mut env);
    let task = expected.as_object().unwrap().keys().find(|name| name.starts_with("shift")).unwrap().clone();
    assert!(take(&mut env, &format!("-Os@{task}")));
    assert!(sizes(&mut env)[&task].as_u64() < expected[&task].as_u64());
    expected[&task] = sizes(&mut env)[&task].take();
    assert_eq!(sizes(&mut env), expected);
    assert_eq!(
        env.step(env.action_space().action("-O@nothing").unwrap()).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    assert_eq!(env.observe("binary").unwrap_err().kind(), ErrorKind::Unsupported);

    take(&mut env, "--strip-debug");
    let ours = folder.write("ours.tcm", env.observe_as::<Vec<u8>>("archive").unwrap());
    stdout(
        Command::new("sh")
            .args(["-ec", &env.observe_as::<String>("commands").unwrap()])
            .current_dir(&original),
    );
    unzipped(&folder, &ours, "ours");
    unzipped(&folder, &original.join("tuned.tcm"), "stock");
    stock(&folder, "diff -r ours stock");
    check_against_taichi(&spirv(), &ours);
}

#[test]
fn a_module_zipped_again_by_hand_loads_and_one_left_alone_comes_back_whole() {
    let folder = Folder::new();
    let module = unzipped(&folder, &fixture("saxpy-and-total.tcm"), "module");
    let json: Json = serde_json::from_str(&folder.read("module/metadata.json")).unwrap();
    std::fs::write(module.join("metadata.json"), format!("\u{feff}{json:#}\n").replace('\n', "\r\n"))
        .unwrap();
    stock(&folder, "zip -q -r -9 again.TCM module");
    let mut env = started(spirv(), folder.join("again.TCM"));
    assert_eq!(env.observe_as::<String>("metadata").unwrap(), json.to_string());
    assert!(env.observe_as::<Vec<u8>>("archive").unwrap() == bytes(folder.join("again.TCM")));
    take(&mut env, "-O");
    assert_eq!(env.validate().unwrap(), Verdict::Passed);
    let tuned = folder.write("tuned.tcm", env.observe_as::<Vec<u8>>("archive").unwrap());
    stock(&folder, "unzip -q -t tuned.tcm");
    assert_eq!(listing(&tuned).len(), 8);
}

#[test]
fn a_damaged_module_is_refused_with_the_cause() {
    let folder = Folder::new();
    let cases = [
        ("metadata.json", "\"kernels\"", "\"colonels\"", "missing field `kernels`"),
        ("metadata.json", "total_c82_0_1_t01", "../elsewhere", "lacks the shader ../elsewhere.spv"),
        ("metadata.json", "\"is_array\"", "\"array\"", "missing field `is_array`"),
        ("graphs.json", "saxpy_c80_0", "daxpy", "needs the kernel daxpy"),
    ];
    for (at, (file, old, new, cause)) in cases.into_iter().enumerate() {
        let module = unzipped(&folder, &fixture("saxpy-and-total.tcm"), &at.to_string());
        folder.write(&format!("{at}/{file}"), folder.read(&format!("{at}/{file}")).replace(old, new));
        let error = refusal(module);
        assert!(error.kind() == ErrorKind::InvalidBenchmark && error.message().contains(cause), "{error}");
    }
    for (line, cause) in [
        ("name = 'h'", "total, g"),
        ("args = [{ name = 'z', type = 'float', value = 1 }]", "z is no argument"),
    ] {
        let error =
            refusal(manifest(&folder, &fixture("saxpy-and-total.tcm"), &format!("global = [8]\n{line}")));
        assert!(error.message().contains(cause), "{error}");
    }

    let module = unzipped(&folder, &fixture("saxpy-and-total.tcm"), "inner");
    folder.write("outside", "x");
    stdout(Command::new("zip").args(["-q", "-r", "../up.tcm", ".", "../outside"]).current_dir(&module));
    assert!(refusal(folder.join("up.tcm")).message().contains("\"../outside\" lies outside"));

    folder.write("inner/zeros", vec![0; 4 << 20]);
    stock(&folder, "zip -q -r bomb.tcm inner");
    let mut command = folder.optgym(&["run", "bomb.tcm", "--env", ID]);
    let said = stderr(&command.env("OPTGYM_LIMITS", "archive_size=1M").output().unwrap());
    assert!(said.contains("over the limit archive_size=1M"), "{said}");
}

#[test]
fn metadata_that_does_not_match_its_shaders_is_never_run() {
    let folder = Folder::new();
    let cases = [
        ("\"args_bytes_\":80", "\"args_bytes_\":8", "outside its buffer"),
        ("\"args_bytes_\":80", "\"args_bytes_\":18446744073709551615", "over 1 GiB"),
        ("\"binding\":3", "\"binding\":9", "binding 3"),
        ("\"field_dim\":1", "\"field_dim\":94427905312136", "does not describe"),
    ];
    let mut env = spirv().build().unwrap();
    for (at, (old, new, cause)) in cases.into_iter().enumerate() {
        let (module, file) = (
            unzipped(&folder, &fixture("saxpy-and-total.tcm"), &at.to_string()),
            format!("{at}/metadata.json"),
        );
        folder.write(&file, folder.read(&file).replace(old, new));
        env.reset_to(module).unwrap();
        let verdict = env.validate().unwrap();
        assert!(matches!(&verdict, Verdict::NotRun(why) if why.contains(cause)), "{verdict:?}");
    }
}
