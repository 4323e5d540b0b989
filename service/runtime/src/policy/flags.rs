//! Which permission each of a compiler's flags takes.

use optgym_proto::Result;

use super::Permissions;

// In these lists a `*` ends a prefix.
const HARMLESS: &str = include_str!("harmless.txt");
/// What may follow `-Wl,`.
const FOR_LINKER: &str = "--gc-sections --no-gc-sections --as-needed --no-as-needed --start-group --end-group \
    --whole-archive --no-whole-archive --no-undefined --build-id* --hash-style=* --icf=* --wrap=* -Bstatic \
    -Bdynamic -Bsymbolic* -E --export-dynamic -O0 -O1 -O2 -s -z relro norelro now lazy noexecstack defs";
/// These look like switches of the machine, and are not.
const NOT_MACHINE: &str = "-mllvm* -mmlir* -module* -mlink* -multi* -main* -migrate*";
/// These have the driver run a program of the caller's choice, or read more flags from a file.
const NAMES_A_TOOL: &str = "-wrapper* -specs* --sp* -B* --pref* --ld-path* -fuse-ld=* --gcc-* -gcc-* -ccc-* \
    --config* @*";

/// Flags whose value is joined to them or is the next word.
const TAKES_TEXT: [&str; 2] = ["-D", "-U"];
const TAKES_NAME: [&str; 2] = ["-l", "-x"];
const TAKES_PATH: [&str; 7] = ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-L"];
/// Flags whose value is the next word.
const BEFORE_NAME: [&str; 4] = ["-u", "-z", "-e", "--param"];
const BEFORE_PATH: [&str; 1] = ["-T"];

/// What lies here belongs to the toolchain.
const SYSTEM_FOLDERS: [&str; 7] =
    ["/usr/include", "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/local/include", "/lib", "/lib64"];

/// Whether `text` can be neither a path nor a response file.
pub(super) fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_+-.,=".contains(&byte))
}

fn listed(list: &str, word: &str) -> bool {
    let mut entries = list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    entries.any(|entry| entry.strip_suffix('*').map_or(entry == word, |prefix| word.starts_with(prefix)))
}

fn is_harmless(word: &str) -> bool {
    let is_warning = word.starts_with("-W") && !word.contains(',');
    let is_switch = word.starts_with("-m") && !word.contains('=') && !listed(NOT_MACHINE, word);
    let is_for_linker =
        || word.strip_prefix("-Wl,").is_some_and(|rest| rest.split(',').all(|part| listed(FOR_LINKER, part)));
    // These only rewrite the names that the compiler records.
    let is_renaming = listed("-fmacro-prefix-map=* -ffile-prefix-map=* -fdebug-prefix-map=*", word);
    is_renaming || is_plain(word) && (is_warning || is_switch || is_for_linker() || listed(HARMLESS, word))
}

/// Whether `path`, from `directory`, stays in the bundle or in the toolchain.
fn is_within_reach(path: &str, directory: &str) -> bool {
    let mut parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
    if path.starts_with('/') {
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| std::path::Path::new(path).starts_with(folder));
        return is_system && parts.all(|part| part != "..");
    }
    let depth = directory.split_terminator('/').count();
    let descend = |depth: usize, part| if part == ".." { depth.checked_sub(1) } else { Some(depth + 1) };
    // GCC reads a leading `=` or `$SYSROOT` as the root.
    !path.starts_with(['=', '$']) && parts.try_fold(depth, descend).is_some()
}

/// Refuses a word that is known to run or load code, even where other flags are allowed.
pub(super) fn check_for_code(permissions: Permissions, word: &str) -> Result<()> {
    let what = || format!("the flag {word}");
    let loads = |part: &str| {
        let name = part.split('=').next().unwrap_or(part);
        name.starts_with('-') && (name.contains("plugin") || name.trim_start_matches('-') == "load")
    };
    if word.split(',').any(loads) {
        permissions.need_plugins(&what())
    } else if listed(NAMES_A_TOOL, word) {
        permissions.need_commands(&what())
    } else {
        permissions.need_flags(&what())
    }
}

pub(super) fn check(permissions: Permissions, words: &[String], directory: &str) -> Result<()> {
    let check_path = |path: &str| match is_within_reach(path, directory) {
        true => Ok(()),
        false => permissions.need_files(&format!("the path {path}, which is outside the benchmark")),
    };
    // A value that could pass for a flag would become one if the word before it were dropped.
    let is_value = |text: &&str| !text.is_empty() && !text.starts_with(['-', '@']);
    let mut words = words.iter().map(String::as_str).peekable();
    while let Some(word) = words.next() {
        let mut value_of = |joinable: &[&str], separate: &[&str]| {
            if joinable.contains(&word) || separate.contains(&word) {
                return words.next_if(is_value);
            }
            joinable.iter().find_map(|name| word.strip_prefix(name)).filter(is_value)
        };
        if is_harmless(word) || value_of(&TAKES_TEXT, &[]).is_some() {
        } else if let Some(path) = value_of(&TAKES_PATH, &BEFORE_PATH).or(Some(word).filter(is_value)) {
            check_path(path)?;
        } else if word.starts_with("-load") || !value_of(&TAKES_NAME, &BEFORE_NAME).is_some_and(is_plain) {
            check_for_code(permissions, word)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The switch that the refusal of `line` names, in the folder `src` of a bundle.
    fn needed(permissions: Permissions, line: &str) -> String {
        let refusal = check(permissions, &shlex::split(line).unwrap(), "src").err();
        refusal.map_or(String::new(), |error| error.message().rsplit("--allow-").next().unwrap().to_owned())
    }

    #[test]
    fn each_flag_takes_its_own_permission() {
        let cases = [
            ("", "-O2 -g -std=gnu99 -Wall -Wno-error=format -fPIC -fno-builtin-printf -mavx2 -march=armv7-m"),
            ("", "-DN=3 -D 'PATH=\"/etc/x\"' -UX -I. -I ../inc -isystem /usr/include/glib-2.0 -include x.h"),
            (
                "",
                "-lm -l z -L../lib ../lib/a.o -Wl,--gc-sections,-z,now -T link.ld -x c -fmacro-prefix-map=../=/",
            ),
            ("files", "-I/etc"),
            ("files", "-I ../../up"),
            ("files", "-include /usr/include/../../etc/hostname"),
            ("files", "-I=/etc"),
            ("files", "/home/a.o"),
            ("plugins", "-fplugin=./x.so"),
            ("plugins", "-fpass-plugin=x.so"),
            ("plugins", "-Wl,-plugin,x.so"),
            ("plugins", "-load x.so"),
            ("commands", "-wrapper env"),
            ("commands", "-B."),
            ("commands", "-fuse-ld=./ld"),
            ("commands", "@flags"),
            ("flags", "-fsome-flag-of-next-year"),
            ("flags", "-mllvm -inline-threshold=9"),
            ("flags", "-Wl,-Map=x"),
            ("flags", "-Wa,-I."),
            ("flags", "-D@flags"),
            ("flags", "-l:../x"),
            ("flags", "-D -O2 -D -fplugin=x.so"),
            ("flags", "-march=../x"),
            ("flags", "-I"),
        ];
        for (expected, line) in cases {
            assert_eq!(needed(Permissions::default(), line), expected, "{line}");
            assert_eq!(needed(Permissions::ALL, line), "", "{line}");
        }
        let flags = Permissions { flags: true, ..Permissions::default() };
        assert_eq!(needed(flags, "-mllvm -inline-threshold=9"), "");
        assert_eq!(needed(flags, "-Xclang -load -Xclang x.so"), "plugins");
    }
}
