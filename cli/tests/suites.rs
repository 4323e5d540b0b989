//! `optgym search` over many benchmarks. Python's own readers are the oracles for CSV and HTML.

mod support;

use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value as Json, json};
use support::*;

/// It would be a formula in a spreadsheet, and markup in a page.
const ODD: &str = "=1+1;<b>,\"é\".ll";

fn folder_with_suites() -> Folder {
    let folder = Folder::new();
    for (name, source) in [("a/lexer.ll", "lexer"), ("a/stencil.ll", "stencil"), (ODD, "corners")] {
        folder.write(name, std::fs::read(data(&format!("features/{source}-raw.ll"))).unwrap());
    }
    folder
}

fn lines(text: &str) -> Vec<Json> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn column(results: &[Json], key: &str) -> Json {
    results.iter().map(|result| result[key].clone()).collect()
}

fn number(cell: &Json) -> f64 {
    cell.as_str().unwrap().parse().unwrap()
}

fn python(folder: &Folder, code: &str) -> Json {
    let mut python = Command::new("python3");
    stdout(python.args(["-X", "utf8", "-c", code]).current_dir(folder.path())).parse().unwrap()
}

fn csv(folder: &Folder) -> Vec<Json> {
    let rows = python(
        folder,
        "import csv, json; print(json.dumps(list(csv.DictReader(open('r.csv', newline='')))))",
    );
    rows.as_array().unwrap().clone()
}

#[test]
fn tables_csv_and_the_page_agree_with_the_results() {
    let folder = folder_with_suites();
    folder.write("a/broken.ll", "define");
    let search = ["search", "a", ODD, "--steps=150", "--save=r.json", "--csv=r.csv", "--report=r.html"];
    let output = folder.optgym(&search).output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("broken.ll"), "{}", stderr(&output));
    let results = lines(&folder.read("r.json"));
    assert_eq!(column(&results, "benchmark"), json!(["a/lexer.ll", "a/stencil.ll", ODD]));
    let of = |at: usize, key: &str| results[at][key].as_f64().unwrap();
    let saving = |at| 1.0 - of(at, "best") / of(at, "baseline");
    assert!(saving(0) + saving(1) > 0.0);

    let text = String::from_utf8(output.stdout).unwrap();
    let rows: Vec<_> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    let [baseline, best] = ["baseline", "best"].map(|key| of(0, key) + of(1, key));
    let overall = percent(((saving(0) + saving(1)) / 2.0 + saving(2)) / 2.0);
    for start in [
        format!(
            "lexer.ll {} {} {} {}",
            of(0, "initial"),
            of(0, "baseline"),
            of(0, "best"),
            percent(saving(0))
        ),
        "broken.ll failed".into(),
        format!("a 2 of 3 {} {}", percent((saving(0) + saving(1)) / 2.0), percent(1.0 - best / baseline)),
        format!("all 3 of 4 {overall}"),
    ] {
        assert!(rows.iter().any(|row| row.starts_with(&start)), "{start}\n{text}");
    }

    let rows = csv(&folder);
    assert_eq!(
        column(&rows, "benchmark"),
        json!(["a/broken.ll", "a/lexer.ll", "a/stencil.ll", format!("'{ODD}")])
    );
    assert!(
        rows[0]["error"].as_str().unwrap().contains("broken.ll") && number(&rows[1]["best"]) == of(0, "best")
    );
    assert!(rows[1]["actions"].as_str().unwrap().starts_with("'-"));

    let page = python(
        &folder,
        "import html.parser, json\n\
         seen = {'tags': [], 'attributes': [], 'text': []}\n\
         parser = html.parser.HTMLParser()\n\
         parser.handle_starttag = lambda tag, pairs: (seen['tags'].append(tag), seen['attributes'].extend(dict(pairs)))\n\
         parser.handle_data = seen['text'].append\n\
         parser.feed(open('r.html').read())\n\
         print(json.dumps(seen))",
    );
    let count =
        |list: &str, item: &str| page[list].as_array().unwrap().iter().filter(|one| *one == item).count();
    assert_eq!(["script", "link", "img"].map(|tag| count("tags", tag)), [0; 3]);
    assert_eq!(["src", "href"].map(|name| count("attributes", name)), [0; 2]);
    assert_eq!((count("tags", "svg"), count("tags", "details"), count("text", ODD)), (4, 4, 2));
    assert_eq!(count("text", &format!("IrInstructionCount: {overall} saved against -Oz")), 1);
    let last = results[0]["contributions"].as_array().unwrap().last().unwrap().as_f64().unwrap();
    assert!(count("text", &format!("{:.2}%", 100.0 * last / of(0, "baseline"))) > 0);
}

#[test]
fn the_leaderboards_reward_is_that_of_the_environment() {
    let folder = Folder::new();
    let args =
        ["search", "builtin-v0/sudoku", "--steps=100", "--action-space=PassesAll", "--strategy=random"];
    let result = folder.json(&[&args[..], &["--csv=r.csv", "--csv-columns=leaderboard"]].concat());
    assert!(folder.read("r.csv").starts_with("benchmark,reward,walltime,commandline\n"));
    let [row] = &csv(&folder)[..] else { panic!() };
    assert_eq!(row["benchmark"], "benchmark://builtin-v0/sudoku");
    assert_eq!(result["seconds"], number(&row["walltime"]));
    let line = row["commandline"].as_str().unwrap();
    let actions = line.strip_prefix("opt ").unwrap().strip_suffix(" input.bc -o output.bc").unwrap();
    let mut env =
        started(llvm().action_space("PassesAll").reward("IrInstructionCountOz"), "builtin-v0/sudoku");
    let reward = optgym::Env::multistep(&mut env, actions.split_whitespace()).unwrap().reward;
    assert!(reward > 0.0 && number(&row["reward"]) == reward, "{row} {reward}");
}

#[test]
fn the_number_of_jobs_changes_neither_results_nor_their_order() {
    let folder = folder_with_suites();
    let search = |jobs| {
        let results = lines(&stdout(&mut folder.optgym(&["search", "a", ODD, "--steps=80", "--json", jobs])));
        ["benchmark", "best", "actions"].map(|key| column(&results, key))
    };
    assert_eq!(search("-j1"), search("-j4"));
}

#[test]
fn resuming_searches_only_what_is_missing_or_has_changed() {
    let folder = folder_with_suites();
    let run = |extra: &[&str]| {
        let output =
            folder.optgym(&["search", "a", ODD, "--save=r.json", "--json"]).args(extra).output().unwrap();
        (output.status.success(), stderr(&output), lines(std::str::from_utf8(&output.stdout).unwrap()))
    };
    // A mark shows which results were kept. The last is cut short, as by a kill.
    let mut first = run(&["--steps=20"]).2;
    first.iter_mut().for_each(|result| result["rejected"] = json!(77));
    let saved = folder.read("r.json").replace("\"rejected\":0", "\"rejected\":77");
    folder.write("r.json", &saved[..saved.len() - 30]);
    folder.write("a/stencil.ll", folder.read("a/stencil.ll") + "; changed\n");

    let (succeeded, said, _) = run(&["--steps=21", "--resume"]);
    assert!(!succeeded && said.contains("cannot resume from r.json"), "{said}");
    assert_eq!(folder.read("r.json"), saved[..saved.len() - 30]);

    let (succeeded, said, second) = run(&["--steps=20", "--resume"]);
    assert!(succeeded && said.contains("a/stencil.ll has changed"), "{said}");
    assert_eq!(
        (column(&second, "rejected"), column(&second, "best")),
        (json!([77, 0, 0]), column(&first, "best"))
    );
    assert_eq!(lines(&folder.read("r.json")), second);

    assert!(run(&["--steps=5"]).1.contains("r.json.old"));
    assert_eq!(lines(&folder.read("r.json.old")), second);
}

#[test]
fn ctrl_c_saves_the_searches_under_way_and_the_file_has_one_writer() {
    let folder = folder_with_suites();
    let search = ["search", "a", ODD, "--time=1h", "--jobs=2", "--save=r.json", "--csv=r.csv", "--resume"];
    folder.write("r.json", "");
    let child = folder.optgym(&search).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let searching = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
        let names = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
        names.filter(|name| name == "optgym-search\n").count()
    };
    eventually("two searches are under way", || searching() == 2);
    let rival = folder.optgym(&search).output().unwrap();
    signal(child.id(), Signal::INT);
    let output = child.wait_with_output().unwrap();
    assert!(stderr(&rival).contains("another search is saving to r.json"), "{}", stderr(&rival));
    assert!(output.status.success() && stderr(&output).contains("3 of 3 benchmarks are left"));
    assert_eq!(column(&lines(&folder.read("r.json")), "stopped"), json!(["interrupted", "interrupted"]));
    assert_eq!(column(&csv(&folder), "interrupted"), json!(["true", "true"]));
}

#[test]
fn a_killed_run_resumes_from_the_cache() {
    let folder = folder_with_suites();
    // Reading from a pipe that nobody writes to, the compiler never gets past the second benchmark.
    stdout(Command::new("mkfifo").arg(folder.join("pipe")));
    folder.write(
        "late.c",
        format!("#include \"{}\"\nint f(int x) {{ return x; }}", folder.join("pipe").display()),
    );
    let search = ["search", "a/lexer.ll", "late.c", "--steps=20", "--jobs=1", "--json"];
    let mut child = folder.optgym(&search).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let printed = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap())).next();
    child.kill().and_then(|()| child.wait()).unwrap();

    std::fs::remove_file(folder.join("pipe")).unwrap();
    folder.write("pipe", "");
    let output = folder.optgym(&search).arg("--resume").output().unwrap();
    let resumed = lines(std::str::from_utf8(&output.stdout).unwrap());
    assert_eq!((resumed.len(), &resumed[0]), (2, &printed.unwrap().unwrap().parse().unwrap()));
    assert_eq!(stderr(&output).matches("from the earlier run").count(), 1);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_search() {
    let folder = folder_with_suites();
    for (option, why) in
        [("--report=no/r.html", "folder does not exist"), ("--csv=./a/lexer.ll", "as a benchmark")]
    {
        let output = folder.optgym(&["search", "a/lexer.ll", "--time=1h", option]).output().unwrap();
        assert!(output.status.code() == Some(1) && stderr(&output).contains(why), "{}", stderr(&output));
    }
}
