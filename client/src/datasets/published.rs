//! The datasets that CompilerGym publishes as archives. Addresses, checksums, layouts and licences are those
//! that CompilerGym 0.2.5 states for Linux.

use std::path::{Path, PathBuf};

use optgym_proto::bundle::{Bundle, Run, Unit};
use optgym_proto::{Error, ErrorKind, Result};

use super::archive::Archive;
use super::{InstallOptions, add_file, all_files_under, cbench, files_under, unknown};

#[derive(Debug)]
pub(super) struct Published {
    pub name: &'static str,
    pub summary: &'static str,
    pub license: &'static str,
    /// The paper or the home page of those who made it.
    credit: &'static str,
    layout: Layout,
    /// The programs, and then any data that they run on.
    archives: &'static [Archive],
}

/// What the files are. But for CHStone, each one is a benchmark, named by its path without the extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Bitcode,
    CBench,
    /// A folder for each program, in which one file includes the others.
    ChStone,
    C,
    /// C with a `main` that takes the number of an input.
    Jotai,
    OpenCl,
    /// Students' C++, which leans on what their judge supplied.
    Poj,
}

/// Each program with its main file.
const CHSTONE: [(&str, &str); 12] = [
    ("adpcm", "adpcm.c"),
    ("aes", "aes.c"),
    ("blowfish", "bf.c"),
    ("dfadd", "dfadd.c"),
    ("dfdiv", "dfdiv.c"),
    ("dfmul", "dfmul.c"),
    ("dfsin", "dfsin.c"),
    ("gsm", "gsm.c"),
    ("jpeg", "main.c"),
    ("mips", "mips.c"),
    ("motion", "mpeg2.c"),
    ("sha", "sha_driver.c"),
];

/// These sources were collected for clang 10, which only warned of what today's compilers refuse. Nor are they
/// C23, the default since GCC 15, in which `bool` is a keyword and `f()` takes no arguments.
const OLD_C: [&str; 9] = [
    "-std=gnu17",
    "-w",
    "-Wno-implicit-function-declaration",
    "-Wno-implicit-int",
    "-Wno-int-conversion",
    "-Wno-incompatible-pointer-types",
    "-Wno-return-type",
    "-Wno-return-mismatch",
    "-Wno-declaration-missing-parameter-type",
];

const POJ_PRELUDE: &str = "#include <bits/stdc++.h>\nusing namespace std;\n#define LEN 128\n#define MAX 1024\n#define MAX_LENGTH 1024\n";

impl Layout {
    fn extension(self) -> &'static str {
        match self {
            Layout::Bitcode | Layout::CBench => "bc",
            Layout::ChStone | Layout::C | Layout::Jotai => "c",
            Layout::OpenCl => "cl",
            Layout::Poj => "txt",
        }
    }
}

impl Published {
    pub fn provenance(&self) -> Vec<String> {
        let archives =
            self.archives.iter().map(|archive| format!("{}, SHA-256 {}", archive.url, archive.sha256));
        archives.chain([format!("published by CompilerGym; the programs are from {}", self.credit)]).collect()
    }

    pub fn is_installed(&self) -> bool {
        self.archives.iter().all(|archive| archive.installed(self.name).is_some())
    }

    pub fn install(&self, options: &InstallOptions) -> Result<()> {
        let (name, count) = (self.name, self.archives.len());
        if options.archives.len().max(options.sha256.len()) > count {
            return Err(Error::invalid(format!("{name} has only {count} archive(s)")));
        }
        self.archives.iter().enumerate().try_for_each(|(at, archive)| {
            let (local, sha256) = (options.archives.get(at), options.sha256.get(at));
            let installed = archive.install(name, local.map(PathBuf::as_path), sha256.map(String::as_str));
            installed.map_err(|error| error.context(format!("cannot install {name}")))
        })
    }

    /// Naming a benchmark never starts a download, since some archives are gigabytes.
    fn root(&self, archive: usize) -> Result<PathBuf> {
        let name = self.name;
        self.archives[archive].installed(name).ok_or_else(|| {
            let message = format!("{name} is not installed; run `optgym datasets {name} --install`");
            Error::new(ErrorKind::BenchmarkNotFound, message)
        })
    }

    pub fn members(&self) -> Result<Vec<String>> {
        let (root, extension) = (self.root(0)?, self.layout.extension());
        if self.layout == Layout::ChStone {
            return Ok(CHSTONE.map(|(name, _)| name.to_owned()).into());
        }
        let mut files = files_under(&root, &[extension])?;
        files.iter_mut().for_each(|path| path.truncate(path.len() - extension.len() - 1));
        Ok(files)
    }

    pub fn load(&self, member: &str) -> Result<Bundle> {
        let (member, query) = match member.split_once('?') {
            Some(parts) if self.layout == Layout::CBench => parts,
            _ => (member, ""),
        };
        let path = match CHSTONE.iter().find(|(name, _)| *name == member) {
            Some((name, main)) if self.layout == Layout::ChStone => format!("{name}/{main}"),
            _ => format!("{member}.{}", self.layout.extension()),
        };
        let root = self.root(0)?;
        if path.split('/').any(|part| matches!(part, "" | "." | "..")) || !root.join(&path).is_file() {
            return Err(unknown(&format!("{} benchmark", self.name), member, self.members()?.iter()));
        }
        let (folder, file) = path.rsplit_once('/').unwrap_or(("", &path));
        self.bundle(&root.join(folder), file, member, query)
    }

    fn bundle(&self, folder: &Path, file: &str, member: &str, query: &str) -> Result<Bundle> {
        let (mut bundle, mut unit) = (Bundle::default(), Unit::new(file));
        add_file(&mut bundle, folder, file)?;
        bundle.link_flags.push("-lm".into());
        if self.layout.extension() == "c" {
            unit.flags = OLD_C.map(str::to_owned).into();
        }
        match self.layout {
            Layout::Bitcode | Layout::C | Layout::OpenCl => {}
            Layout::CBench => cbench::add_run(&mut bundle, member, query, &self.root(1)?)?,
            // Some of the included files have no extension, such as `softfloat-macros`.
            Layout::ChStone => {
                all_files_under(folder)?.iter().try_for_each(|path| add_file(&mut bundle, folder, path))?;
            }
            Layout::Jotai => bundle.run.insert(Run::default()).args.push("0".into()),
            Layout::Poj => {
                // Some have text in unknown encodings, for which any characters will do.
                let bytes = &bundle.files[file];
                let bare = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
                let text =
                    crate::text::decode(bytes).unwrap_or_else(|_| encoding_rs::mem::decode_latin1(bare));
                let source = with_int_main(&text);
                unit = Unit::new("source.cpp");
                unit.flags = vec!["-w".into(), "-std=c++11".into()];
                bundle.files = [(unit.source.clone(), format!("{POJ_PRELUDE}{source}").into())].into();
            }
        }
        bundle.units.push(unit);
        Ok(bundle)
    }
}

/// C++ insists that `main` returns `int`.
fn with_int_main(source: &str) -> String {
    let mend = |line: &str| {
        let is_bare = line.strip_prefix("main").is_some_and(|rest| rest.trim_start().starts_with('('));
        format!("{}{}\n", if is_bare { "int " } else { "" }, line.replace("void main", "int main"))
    };
    source.lines().map(mend).collect()
}

/// The address of a file in CompilerGym's own store.
macro_rules! stored {
    ($name:literal) => {
        concat!("https://dl.fbaipublicfiles.com/compiler_gym/", $name)
    };
}

pub(super) static ALL: [Published; 13] = [
    Published {
        name: "anghabench-v1",
        summary: "C functions mined from GitHub",
        license: "unknown",
        credit: "http://cuda.dcc.ufmg.br/angha/",
        layout: Layout::C,
        archives: &[Archive {
            url: "https://github.com/brenocfg/AnghaBench/archive/d8034ac8562b8c978376008f4b33df01b8887b19.tar.gz",
            sha256: "85d068e4ce44f2581e3355ee7a8f3ccb92568e9f5bd338bc3a918566f3aff42f",
            root: "AnghaBench-d8034ac8562b8c978376008f4b33df01b8887b19",
        }],
    },
    Published {
        name: "blas-v0",
        summary: "linear algebra routines, as bitcode",
        license: "BSD-3-Clause",
        credit: "http://www.netlib.org/blas/",
        layout: Layout::Bitcode,
        archives: &[Archive {
            url: stored!("llvm_bitcodes-10.0.0-blas-v0.tar.bz2"),
            sha256: "e724a8114709f8480adeb9873d48e426e8d9444b00cddce48e342b9f0f2b096d",
            root: "blas-v0",
        }],
    },
    Published {
        name: "cbench-v1",
        summary: "the cBench programs as bitcode, with their inputs",
        license: "BSD-3-Clause",
        credit: "https://ctuning.org/wiki/index.php/CTools:CBench",
        layout: Layout::CBench,
        archives: &[
            Archive {
                url: stored!("llvm_bitcodes-10.0.0-cBench-v1-linux.tar.bz2"),
                sha256: "601fff3944c866f6617e653b6eb5c1521382c935f56ca1f36a9f5cf1a49f3de5",
                root: "cBench-v1",
            },
            Archive {
                url: stored!("cBench-v0-runtime-data.tar.bz2"),
                sha256: "a1b5b5d6b115e5809ccaefc2134434494271d184da67e2ee43d7f84d07329055",
                root: "runtime_data",
            },
        ],
    },
    Published {
        name: "chstone-v0",
        summary: "C programs for high-level synthesis",
        license: "various open-source licences, and public domain",
        credit: "http://www.ertl.jp/chstone/",
        layout: Layout::ChStone,
        archives: &[Archive {
            url: "https://github.com/ChrisCummins/patmos_HLS/archive/e62d878ceb91e5a18007ca2e0a9602ee44ff7d59.tar.gz",
            sha256: "f7acab9d3c3dc7b971e62c8454bc909d84bddb6d0a96378e41beb94231739acb",
            root: "patmos_HLS-e62d878ceb91e5a18007ca2e0a9602ee44ff7d59/benchmarks/CHStone",
        }],
    },
    Published {
        name: "clgen-v0",
        summary: "synthetic OpenCL kernels, for the environments that read .cl",
        license: "GPL-3.0",
        credit: "https://github.com/ChrisCummins/clgen",
        layout: Layout::OpenCl,
        archives: &[Archive {
            url: "https://github.com/ChrisCummins/paper-synthesizing-benchmarks/raw/e45b6dffe9998f612624f05a6c4878ab4bcc84ec/data/clgen-1000.tar.bz2",
            sha256: "0bbd1b737f2537305e4db09b2971a5fa848b7c3a978bff6b570f45d1a488a72c",
            root: "clgen-1000/kernels",
        }],
    },
    Published {
        name: "github-v0",
        summary: "C and C++ files from GitHub, as bitcode",
        license: "CC-BY-4.0",
        credit: "https://arxiv.org/pdf/2012.01470.pdf",
        layout: Layout::Bitcode,
        archives: &[Archive {
            url: stored!("llvm_bitcodes-10.0.0-github-v0.tar.bz2"),
            sha256: "880269dd7a5c2508ea222a2e54c318c38c8090eb105c0a87c595e9dd31720764",
            root: "github-v0",
        }],
    },
    Published {
        name: "jotaibench-v0",
        summary: "C functions mined from GitHub, each with a main",
        license: "GPL-3.0",
        credit: "https://github.com/lac-dcc/jotai-benchmarks",
        layout: Layout::Jotai,
        archives: &[Archive {
            url: "https://github.com/ChrisCummins/jotai-benchmarks/raw/ca26ccd27afecf38919c1e101c64e3cc17e39631/benchmarks/jotaibench.bz2",
            sha256: "b5a51af3d4e2f77a66001635ec64ed321e0ece19873c4a888040859af7556401",
            root: "jotaibench/jotaibench-v0",
        }],
    },
    Published {
        name: "linux-v0",
        summary: "files of the Linux kernel, as bitcode",
        license: "GPL-2.0",
        credit: "https://www.linux.org/",
        layout: Layout::Bitcode,
        archives: &[Archive {
            url: stored!("llvm_bitcodes-10.0.0-linux-v0.tar.bz2"),
            sha256: "a1ae5c376af30ab042c9e54dc432f89ce75f9ebaee953bc19c08aff070f12566",
            root: "linux-v0",
        }],
    },
    Published {
        name: "mibench-v1",
        summary: "embedded C programs, as bitcode",
        license: "BSD-3-Clause",
        credit: "http://vhosts.eecs.umich.edu/mibench/Publications/MiBench.pdf",
        layout: Layout::Bitcode,
        archives: &[Archive {
            url: stored!("llvm_bitcodes-10.0.0-mibench-v1.tar.bz2"),
            sha256: "795b80d3198bc96e394823a4cb294d256845beffccce52fea0e3446395212bb5",
            root: "mibench-v1",
        }],
    },
    Published {
        name: "npb-v0",
        summary: "the NAS Parallel Benchmarks, as bitcode",
        license: "NASA-1.3",
        credit: "NASA's report NAS-95-020",
        layout: Layout::Bitcode,
        archives: &[Archive {
            url: stored!("llvm_bitcodes-10.0.0-npb-v0.tar.bz2"),
            sha256: "793ac2e7a4f4ed83709e8a270371e65b724da09eaa0095c52e7f4209f63bb1f2",
            root: "npb-v0",
        }],
    },
    Published {
        name: "opencv-v0",
        summary: "files of OpenCV, as bitcode",
        license: "Apache-2.0",
        credit: "https://opencv.org/",
        layout: Layout::Bitcode,
        archives: &[Archive {
            url: stored!("llvm_bitcodes-10.0.0-opencv-v0.tar.bz2"),
            sha256: "003df853bd58df93572862ca2f934c7b129db2a3573bcae69a2e59431037205c",
            root: "opencv-v0",
        }],
    },
    Published {
        name: "poj104-v1",
        summary: "students' C++ solutions to 104 problems",
        license: "BSD-3-Clause",
        credit: "https://sites.google.com/site/treebasedcnn/",
        layout: Layout::Poj,
        archives: &[Archive {
            url: stored!("llvm_bitcodes-10.0.0-poj104-v1.tar.gz"),
            sha256: "c0b8ef3ee9c9159c882dc9337cb46da0e612a28e24852a83f8a1cd68c838f390",
            root: "ProgramData",
        }],
    },
    Published {
        name: "tensorflow-v0",
        summary: "files of TensorFlow, as bitcode",
        license: "Apache-2.0",
        credit: "https://www.tensorflow.org/",
        layout: Layout::Bitcode,
        archives: &[Archive {
            url: stored!("llvm_bitcodes-10.0.0-tensorflow-v0.tar.bz2"),
            sha256: "f77dd1988c772e8359e1303cc9aba0d73d5eb27e0c98415ac3348076ab94efd1",
            root: "tensorflow-v0",
        }],
    },
];
