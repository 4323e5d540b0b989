//! piglit's OpenCL tests, whose comments give arguments and expected outputs. `scripts/setup` unpacks them.

use std::collections::BTreeMap;
use std::path::Path;

use optgym::proto::Verdict;
use optgym::{Env, Result};

use crate::opencl;
use crate::support::Folder;

/// One `[test]`, over its file's `[config]`.
type Test = Vec<(String, String)>;

fn tests(source: &str) -> Vec<Test> {
    let comment = source.split_once("/*!").and_then(|(_, rest)| rest.split_once("!*/")).unwrap_or_default().0;
    let entry = |line: &str| {
        let (key, value) = line.split('#').next()?.split_once(':')?;
        Some((key.trim().to_owned(), value.trim().to_owned()))
    };
    let joined = comment.replace("\\\n", " ");
    let mut sections =
        joined.split("\n[test]").map(|section| section.lines().filter_map(entry).collect::<Test>());
    let config = sections.next().unwrap_or_default();
    sections.map(|own| [config.clone(), own].concat()).collect()
}

fn number(word: &str, is_float: bool) -> Option<String> {
    let word = word.to_lowercase().replace("infinity", "inf");
    match is_float {
        true => word.parse::<f64>().ok().map(|x| format!("{x:?}").to_lowercase()),
        false => word
            .strip_prefix("0x")
            .map_or(word.parse().ok(), |hex| i128::from_str_radix(hex, 16).ok())
            .map(|n| format!("'{n}'")),
    }
}

/// The test as a manifest, or `None` if it needs what one cannot say, such as an image or an offset.
fn manifest(test: &Test) -> Option<String> {
    let get = |wanted: &str| test.iter().rfind(|(key, _)| key == wanted).map(|(_, value)| value.as_str());
    if ["global_offset", "device_regex", "need_image_support", "require_device_extensions", "build_options"]
        .iter()
        .any(|key| get(key).is_some())
        || get("clc_version_min").is_some_and(|version| version >= "20")
    {
        return None;
    }
    let mut arguments = BTreeMap::<usize, BTreeMap<&str, String>>::new();
    for (key, value) in test.iter().filter(|(key, _)| key.starts_with("arg_")) {
        let mut words = value.split_whitespace().peekable();
        let argument = arguments.entry(words.next()?.parse().ok()?).or_default();
        let is_buffer = words.next_if_eq(&"buffer").is_some();
        let declared = words.next()?;
        let (ty, count) = declared.trim_end_matches(']').split_once('[').unwrap_or((declared, "1"));
        let (is_repeated, is_float) = (words.next_if_eq(&"repeat").is_some(), ty.starts_with(['f', 'd']));
        let numbers: Vec<_> = words
            .by_ref()
            .take_while(|word| *word != "tolerance")
            .map(|word| number(word, is_float))
            .collect::<Option<_>>()?;
        let lanes = ty.trim_start_matches(char::is_alphabetic).parse().unwrap_or(1);
        let len = if is_repeated { lanes * count.parse::<usize>().ok()? } else { numbers.len() };
        let list = format!("[{}]", numbers.iter().cycle().take(len).cloned().collect::<Vec<_>>().join(", "));
        if ty.starts_with("half") {
            return None;
        }
        argument.extend([("type", format!("'{ty}'")), ("count", count.into())]);
        argument.insert("kind", if is_buffer { "'buffer'" } else { "'scalar'" }.into());
        argument.insert(if key == "arg_in" { "values" } else { "expected" }, list);
        argument.insert("check", argument.contains_key("expected").to_string());
        // One is in units of the last place, and one with a point is absolute.
        let tolerance = |word: &str| {
            Some(word.parse::<f64>().ok()? * if word.contains('.') { 1.0 } else { f32::EPSILON.into() })
        };
        argument.extend(
            words.next().and_then(tolerance).map(|tolerance| ("tolerance", format!("{tolerance:e}"))),
        );
    }
    arguments.values().find(|argument| argument.contains_key("expected"))?;
    let dimensions = get("dimensions").map_or(Some(1), |text| text.parse().ok())?;
    let sizes = |list: &str| list.split_whitespace().take(dimensions).collect::<Vec<_>>().join(", ");
    let (global, local) = (sizes(get("global_size").unwrap_or("1")), sizes(get("local_size").unwrap_or("")));
    let mut text = format!(
        "sources = ['k.cl']\n[kernel]\nname = '{}'\ntolerance = 0\nglobal = [{global}]\nlocal = [{local}]\n",
        get("kernel_name")?
    );
    for argument in arguments.values() {
        text += "[[kernel.args]]\n";
        argument.iter().for_each(|(key, value)| text += &format!("{key} = {value}\n"));
    }
    Some(text)
}

/// The first test of every other file that has one to run.
#[test]
#[ignore = "long"]
fn the_runner_gives_the_expected_output_on_piglits_kernels() {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tools/piglit");
    let mut files: Vec<_> = root
        .read_dir()
        .expect("`scripts/setup test-long` makes it")
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    let (mut env, mut passed, mut failed) = (opencl().build().unwrap(), 0, Vec::new());
    let mut run = |source: &str, manifest: &str| -> Result<Verdict> {
        let folder = Folder::new();
        folder.write("k.cl", source);
        env.reset_to(folder.write("k.toml", manifest))?;
        env.validate()
    };
    let read = |file: &Path| {
        let source = std::fs::read_to_string(file).unwrap();
        tests(&source).iter().find_map(manifest).map(|manifest| (source, manifest))
    };
    let (source, right) = read(&root.join("for-loop.cl")).unwrap();
    let altered = run(&source, &right.replace("expected = ['9'", "expected = ['8'"));
    assert!(matches!(altered, Ok(Verdict::Failed(_))), "{altered:?}");

    // One file asks for a work group that no device has, to test piglit itself.
    files.retain(|file| !file.ends_with("program-tester-check-local-size-test-should-skip.cl"));
    for (file, (source, manifest)) in files.iter().filter_map(|file| Some((file, read(file)?))).step_by(2) {
        match run(&source, &manifest) {
            Ok(Verdict::Passed) => passed += 1,
            other => failed.push(format!("{}: {other:?}", file.display())),
        }
    }
    println!("{passed} passed");
    assert!(failed.is_empty() && passed >= 20, "{passed} passed, and not {failed:#?}");
}
