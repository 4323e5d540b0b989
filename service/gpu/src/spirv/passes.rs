//! The actions: flags of `spirv-opt`, as far as the installed one has them.

use optgym_proto::{ActionSpace, Hints, Space};

/// These keep a shader's results, and what its host has to do.
const OPTIMIZE: &str = "--ccp --cfg-cleanup --code-sink --combine-access-chains --compact-ids \
    --convert-local-access-chains --copy-propagate-arrays --eliminate-dead-branches \
    --eliminate-dead-code-aggressive --eliminate-dead-const --eliminate-dead-functions --eliminate-dead-inserts \
    --eliminate-dead-members --eliminate-dead-variables --eliminate-insert-extract --eliminate-local-multi-store \
    --eliminate-local-single-block --eliminate-local-single-store --flatten-decorations \
    --fold-spec-const-op-composite --if-conversion --inline-entry-points-exhaustive --inline-entry-points-opaque \
    --local-redundancy-elimination --loop-fission=8 --loop-fusion=32 --loop-invariant-code-motion --loop-peeling \
    --loop-unroll --loop-unroll-partial=2 --loop-unroll-partial=4 --loop-unswitch --merge-blocks --merge-return \
    --private-to-local --reduce-load-size --redundancy-elimination --remove-dont-inline --remove-duplicates \
    --remove-unused-interface-variables --scalar-replacement --scalar-replacement=0 --simplify-instructions \
    --ssa-rewrite --strength-reduction --strip-debug --strip-nonsemantic --trim-capabilities --unify-const \
    --vector-dce --wrap-opkill -O -Os";
/// These can change precision, bindings or the features needed, or only make a module legal.
const OTHERS: &str = "--amd-ext-to-khr --convert-relaxed-to-half --descriptor-scalar-replacement \
    --eliminate-dead-input-components --fix-func-call-param --fix-storage-class --freeze-spec-const \
    --graphics-robust-access --interpolate-fixup --legalize-hlsl --relax-float-ops \
    --replace-desc-array-access-using-var-index --replace-invalid-opcode --spread-volatile-semantics \
    --upgrade-memory-model --workaround-1209";
/// `spirv-opt` has had these since 2022, though its help leaves them out.
const UNLISTED: &str = "--code-sink --eliminate-dead-members --fix-storage-class --inline-entry-points-opaque \
    --interpolate-fixup --remove-dont-inline";

const COMMON: &str = "--ccp --cfg-cleanup --eliminate-dead-branches --eliminate-dead-code-aggressive \
    --eliminate-dead-const --eliminate-dead-functions --eliminate-local-single-block --eliminate-local-single-store \
    --if-conversion --merge-blocks --redundancy-elimination --scalar-replacement --simplify-instructions \
    --ssa-rewrite --strip-debug";
/// The stock pipelines inline every call, which is often not the smallest.
const STARTS: [&str; 3] = [
    "--strip-debug -Os",
    "--strip-debug --ssa-rewrite --ccp --simplify-instructions --redundancy-elimination \
     --eliminate-dead-code-aggressive --merge-blocks",
    "--strip-debug -O",
];

fn names(list: &str) -> impl Iterator<Item = String> {
    list.split(' ').map(String::from)
}

/// `Optimize` and `PassesAll`, given what `spirv-opt --help` prints.
pub(super) fn spaces(help: &str) -> [Vec<String>; 2] {
    let listed = help.lines().filter_map(|line| line.trim_start().split([' ', '[', '=']).next());
    let known: Vec<_> = listed.chain(UNLISTED.split(' ')).collect();
    let is_known = |flag: &String| flag.split('=').next().is_some_and(|name| known.contains(&name));
    [
        names(OPTIMIZE).filter(is_known).collect(),
        names(OPTIMIZE).chain(names(OTHERS)).filter(is_known).collect(),
    ]
}

pub(super) fn action_spaces(spaces: &[Vec<String>; 2]) -> Vec<ActionSpace> {
    let space =
        |(name, flags): (_, &Vec<String>)| ActionSpace::new(name, Space::NamedDiscrete(flags.clone()));
    ["Optimize", "PassesAll"].into_iter().zip(spaces).map(space).collect()
}

pub(super) fn hints(objective: &str, actions: &[String], shaders: usize) -> Hints {
    let mut hints = Hints::default();
    hints.common = names(COMMON).collect();
    if objective != "runtime" {
        (hints.is_cheap, hints.size) = (true, Some("instructions".into()));
        hints.prior.starts = STARTS.iter().map(|start| names(start).collect()).collect();
    }
    if objective == "size" && shaders > 1 {
        (hints.parts, hints.local) = (Some("shader_sizes".into()), actions.to_vec());
    }
    hints
}

/// The first sentence of what `spirv-opt --help` says of a flag.
pub(super) fn description(help: &str, flag: &str) -> String {
    let name = flag.split('=').next();
    let mut lines = help.lines().skip_while(|line| line.trim_start().split([' ', '[', '=']).next() != name);
    let first = lines.next().into_iter().flat_map(|line| line.split_whitespace().skip(1));
    let rest = lines.take_while(|line| line.starts_with("   ")).flat_map(str::split_whitespace);
    let text = first.chain(rest).collect::<Vec<_>>().join(" ");
    match text.split(". ").next().unwrap_or_default().trim_end_matches('.') {
        "" => format!("Runs spirv-opt {flag}"),
        sentence => sentence.into(),
    }
}
