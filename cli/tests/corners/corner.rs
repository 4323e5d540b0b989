//! One program of the suite: how it is built, and how an object of its tuned half is checked.
//!
//! A file holds the unit that is tuned and, under `DRIVER`, its `main`. Comments at its top give `flags`, `link`
//! flags, a `target`, arguments for `qemu`, whether it is a `shared` library, and patterns to `inspect` it for.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use optgym::{Benchmark, LoadOptions};

use crate::support::*;

const TUNING_INPUT: &str = "3";
const OTHER_INPUTS: [&str; 4] = ["0", "1", "7", "5000"];

pub struct Corner {
    pub name: String,
    path: PathBuf,
    text: String,
    folder: Folder,
    /// What the stock build prints for each of the other inputs.
    expected: Vec<String>,
    verdicts: HashMap<Vec<u8>, Result<(), String>>,
}

pub fn names() -> Vec<String> {
    let files =
        data("corners").read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = files.filter(|name| !name.ends_with(".h")).collect();
    names.sort();
    names
}

impl Corner {
    /// Builds the driver, and checks the program as stock clang compiles it.
    pub fn new(name: &str) -> Self {
        let path = data("corners").join(name);
        let (text, folder) = (std::fs::read_to_string(&path).unwrap(), Folder::new());
        let mut corner =
            Self { name: name.into(), path, text, folder, expected: Vec::new(), verdicts: HashMap::new() };
        if corner.has_driver() {
            stdout(corner.clang().args(["-DDRIVER", "-O1", "-c", "-o", "driver.o"]).arg(&corner.path));
        }
        stdout(corner.clang().args(["-Oz", "-c", "-o", "unit.o"]).arg(&corner.path));
        corner.expected =
            corner.inspect().and_then(|()| corner.run()).unwrap_or_else(|why| panic!("{name}: {why}"));
        corner
    }

    fn directives<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.text
            .lines()
            .filter_map(move |line| line.strip_prefix("// ")?.strip_prefix(key)?.strip_prefix(": "))
    }

    fn words(&self, key: &str) -> Vec<String> {
        self.directives(key).flat_map(str::split_whitespace).map(String::from).collect()
    }

    fn target(&self) -> Option<&str> {
        self.directives("target").next()
    }

    pub fn has_driver(&self) -> bool {
        self.text.contains("#ifdef DRIVER")
    }

    fn is_shared(&self) -> bool {
        self.text.lines().any(|line| line == "// shared")
    }

    /// Whether optgym can run it by itself.
    pub fn can_be_validated(&self) -> bool {
        self.has_driver() && self.target().is_none() && !self.is_shared()
    }

    fn flags(&self) -> Vec<String> {
        self.target().map(|_| "-ffreestanding".into()).into_iter().chain(self.words("flags")).collect()
    }

    pub fn clang(&self) -> Command {
        let mut clang = self.folder.tool(if self.name.ends_with(".cpp") { "clang++" } else { "clang" });
        clang.args(self.target().map(|target| format!("--target={target}"))).args(self.flags());
        clang
    }

    /// The tuned half, with the driver as the rest of its program where that can run.
    pub fn benchmark(&self) -> Benchmark {
        let mut options = LoadOptions::default();
        (options.flags, options.target) = (self.flags(), self.target().map(String::from));
        if self.can_be_validated() {
            options.link_flags = vec![self.folder.join("driver.o").to_str().unwrap().into()];
            options.link_flags.extend(self.words("link"));
            options.link_flags.extend(self.name.ends_with(".cpp").then(|| "-lstdc++".into()));
            options.run.args = vec![TUNING_INPUT.into()];
        }
        Benchmark::load_with(&self.path, &options).unwrap()
    }

    /// Why an object of the tuned half is wrong, if it is.
    pub fn check(&mut self, object: Vec<u8>) -> Result<(), String> {
        if let Some(known) = self.verdicts.get(&object) {
            return known.clone();
        }
        self.folder.write("unit.o", &object);
        let verdict =
            self.inspect().and_then(|()| self.run()).and_then(|printed| match printed == self.expected {
                true => Ok(()),
                false => Err(format!("it prints {printed:?}, not {:?}", self.expected)),
            });
        self.verdicts.insert(object, verdict.clone());
        verdict
    }

    /// The tuned half's object from `optgym cc`, under an inlining policy.
    pub fn advised(&self, policy: &str) -> Vec<u8> {
        self.folder.write("policy.json", policy);
        self.folder.write("optgym-recipe.toml", "format_version = 3\n[policy]\ninline = 'policy.json'\n");
        let (clang, mut cc) = (self.clang(), self.folder.optgym(&["cc"]));
        cc.arg(clang.get_program()).args(clang.get_args());
        stdout(cc.args(["-Oz", "-c", "-o", "advised.o"]).arg(&self.path));
        std::fs::read(self.folder.join("advised.o")).unwrap()
    }

    /// There is one only for a program that runs here.
    pub fn gcc(&self) -> Option<String> {
        self.target().is_none().then(|| if self.name.ends_with(".cpp") { "g++" } else { "gcc" }.into())
    }

    /// Tunes both halves as one build, and says whether that got smaller, or why it is wrong. A program that GCC
    /// does not compile, or compiles to print something else, is passed over.
    pub fn tune(&self, compiler: &str) -> Result<bool, String> {
        let is_clang = compiler.contains("clang");
        let flags = self.target().map(|target| format!("--target={target}")).into_iter().chain(self.flags());
        let (flags, source) = (
            shlex::try_join(flags.collect::<Vec<_>>().iter().map(String::as_str)).unwrap(),
            self.path.display(),
        );
        let link = format!("{} {}", if is_clang { "-fuse-ld=lld" } else { "" }, self.words("link").join(" "));
        let libraries = if self.target().is_some() { "-nostdlib -static" } else { "-lm" };
        let (artifact, last) = match self.is_shared() {
            true => (
                "unit.so",
                format!("cc {link} -shared unit.o -o unit.so; cc {link} driver.o ./unit.so -lm -o program"),
            ),
            false => ("program", format!("cc {link} driver.o unit.o {libraries} -o program")),
        };
        let build = format!(
            "cc() {{ $0 {flags} -w \"$@\"; }}; cc -DDRIVER -O1 -c '{source}' -o driver.o; cc -Os -c '{source}' -o unit.o; {last}"
        );
        let stock = Command::new("sh")
            .args(["-ec", &build, compiler])
            .current_dir(self.folder.path())
            .output()
            .unwrap();
        if !is_clang && (!stock.status.success() || self.outputs().as_ref() != Ok(&self.expected)) {
            return Ok(false);
        }
        let _ = std::fs::remove_file(self.folder.join("optgym-recipe.toml"));
        let through = format!("{} cc {compiler}", env!("CARGO_BIN_EXE_optgym"));
        let tune =
            ["tune", "--json", "--steps=16", "--artifact", artifact, "--", "sh", "-ec", &build, &through];
        let output = self.folder.optgym(&tune).output().unwrap();
        let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        if !output.status.success() && !stderr(&output).contains("none of the artifact's code") {
            return Err(stderr(&output));
        }
        match self.outputs()? {
            printed if printed == self.expected => Ok(result["best"] != result["stock"]),
            printed => Err(format!("it prints {printed:?}, not {:?}", self.expected)),
        }
    }

    fn inspect(&self) -> Result<(), String> {
        for rule in self.directives("inspect") {
            let [function, verb, pattern] = rule.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{rule}")
            };
            let mut objdump = self.folder.tool("llvm-objdump");
            objdump.args([
                "-dr",
                "--no-show-raw-insn",
                &format!("--disassemble-symbols={function}"),
                "unit.o",
            ]);
            let listing = self.folder.write("listing", stdout(&mut objdump));
            let is_there =
                Command::new("grep").args(["-Eq", pattern]).arg(listing).status().unwrap().success();
            if is_there != (verb == "has") {
                return Err(format!("it is not so that {rule}"));
            }
        }
        Ok(())
    }

    fn run(&self) -> Result<Vec<String>, String> {
        if !self.has_driver() {
            return Ok(Vec::new());
        }
        let linker = || {
            let mut clang = self.clang();
            clang.arg("-fuse-ld=lld").args(self.words("link"));
            clang
        };
        let mut link = linker();
        link.args(["-o", "program", "driver.o"]);
        if self.is_shared() {
            succeed(linker().args(["-shared", "-o", "unit.so", "unit.o"]), "the link")?;
        }
        link.arg(if self.is_shared() { "./unit.so" } else { "unit.o" });
        link.args(if self.target().is_some() { &["-nostdlib", "-static"][..] } else { &["-lm"] });
        succeed(&mut link, "the link")?;
        self.outputs()
    }

    /// What the linked program prints for each of the other inputs.
    fn outputs(&self) -> Result<Vec<String>, String> {
        let machine = self.target().map(|target| target.split('-').next().unwrap());
        let machine = machine
            .map(|name| if name.starts_with("arm") || name.starts_with("thumb") { "arm" } else { name });
        let run = |input: &str| {
            let mut program = Command::new("timeout");
            program.arg("20").args(machine.map(|machine| format!("qemu-{machine}"))).args(self.words("qemu"));
            succeed(
                program.args(["./program", input]).current_dir(self.folder.path()),
                &format!("input {input}"),
            )
        };
        OTHER_INPUTS.into_iter().map(run).collect()
    }
}

fn succeed(command: &mut Command, what: &str) -> Result<String, String> {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let failure = format!("{what} ends with {}: {printed:.100} {:.300}", output.status, stderr(&output));
    if output.status.success() { Ok(printed) } else { Err(failure) }
}
