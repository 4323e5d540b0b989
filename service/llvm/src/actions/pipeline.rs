//! A pipeline, as `opt -passes=` takes it: `function(sroa,loop-mssa(licm<no-allowspeculation>)),globaldce`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A tree of passes, and the text that it was read from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pipeline {
    text: String,
    /// Each adaptor comes before the passes within it. The list is flat so that no nesting can overflow the stack.
    passes: Vec<Pass>,
}

/// A pass, or an adaptor such as `function`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Pass {
    name: String,
    /// What is between its angle brackets.
    parameters: Option<String>,
    /// How many adaptors it is within.
    depth: usize,
    is_adaptor: bool,
}

impl Pipeline {
    /// Takes any text. It is for LLVM to refuse a wrong one, in its own words.
    pub fn parse(text: &str) -> Self {
        let (mut passes, mut depth, mut follows_adaptor) = (Vec::new(), 0_usize, false);
        let separators = text.matches([',', '(', ')']).chain([""]);
        for (word, separator) in text.split([',', '(', ')']).zip(separators) {
            if !(word.is_empty() && follows_adaptor) {
                let (name, rest) =
                    word.split_once('<').map_or((word, None), |(name, rest)| (name, Some(rest)));
                let parameters = rest.map(|rest| rest.strip_suffix('>').unwrap_or(rest).to_owned());
                passes.push(Pass { name: name.to_owned(), parameters, depth, is_adaptor: separator == "(" });
            }
            follows_adaptor = separator == ")";
            depth = (depth + usize::from(separator == "(")).saturating_sub(usize::from(follows_adaptor));
        }
        Self { text: text.to_owned(), passes }
    }

    /// A bare `instcombine` is meant for LLVM's own tests, and aborts if a second run would change anything.
    pub fn without_fixpoint_checks(text: &str) -> String {
        let word = |word: &str| match word.strip_prefix("instcombine") {
            Some(end @ ("" | "," | ")")) => format!("instcombine<no-verify-fixpoint>{end}"),
            _ => word.to_owned(),
        };
        text.split_inclusive([',', '(', ')']).map(word).collect()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The names of its passes and adaptors.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.passes.iter().map(|pass| pass.name.trim()).filter(|name| !name.is_empty())
    }

    /// Whether it is that one pass, with no parameters.
    pub fn is_only(&self, name: &str) -> bool {
        self.text == name
    }

    /// Whether it is just the stock pipeline of a level such as `Oz`.
    pub fn is_stock(&self, level: &str) -> bool {
        matches!(&self.passes[..], [only] if only.stock_level() == Some(level))
    }

    /// Whether a whole stock pipeline is part of it.
    pub fn has_stock(&self) -> bool {
        self.passes.iter().any(|pass| pass.stock_level().is_some())
    }

    /// Whether it works on one function at a time.
    pub fn is_local(&self) -> bool {
        let mut outermost = self.passes.iter().filter(|pass| pass.depth == 0);
        outermost.all(|pass| pass.name == "function" && pass.parameters.is_none() && pass.is_adaptor)
    }

    /// What follows the runs of `forceattrs` at its start, which only mark functions.
    pub fn after_marking(&self) -> Self {
        let text = self.text.trim_start_matches("forceattrs,");
        let skipped = (self.text.len() - text.len()) / "forceattrs,".len();
        Self { text: text.to_owned(), passes: self.passes[skipped..].to_vec() }
    }

    pub fn infers_attributes(&self) -> bool {
        self.has_stock() || self.names().any(|name| name == "inferattrs")
    }

    /// Whether it may make a global and delete it again, or give attributes to an intrinsic. Neither shows in a
    /// walk over the module, and bitcode would lose the trace that they leave.
    pub fn may_drift_unseen(&self) -> bool {
        let drifts = |pass: &Pass| {
            ["lto", "partial-inliner", "attributor", "iroutliner"].iter().any(|part| pass.name.contains(part))
                || pass.parameters.as_ref().is_some_and(|parameters| parameters.contains("lto"))
        };
        let infers_late = |pair: &[Pass]| pair[1].name == "inferattrs" && !pair[0].is_adaptor;
        self.is_only("forceattrs")
            || self.has_stock()
            || self.passes.iter().any(drifts)
            || self.passes.windows(2).any(infers_late)
    }
}

impl Pass {
    fn stock_level(&self) -> Option<&str> {
        self.parameters.as_deref().filter(|_| self.name == "default")
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(property: impl Fn(&Pipeline) -> bool, holds: &[&str], fails: &[&str]) {
        holds.iter().for_each(|text| assert!(property(&Pipeline::parse(text)), "{text}"));
        fails.iter().for_each(|text| assert!(!property(&Pipeline::parse(text)), "{text}"));
    }

    #[test]
    fn a_pipeline_is_read_into_its_tree() {
        let pipeline = Pipeline::parse("function(gvn<no-pre;no-load-pre>,loop(licm)),globaldce");
        let passes = pipeline.passes.iter().map(|pass| (pass.depth, &*pass.name, pass.parameters.as_deref()));
        let expected = [
            (0, "function", None),
            (1, "gvn", Some("no-pre;no-load-pre")),
            (1, "loop", None),
            (2, "licm", None),
            (0, "globaldce", None),
        ];
        assert_eq!(Vec::from_iter(passes), expected);
    }

    #[test]
    fn wrong_text_is_kept_for_llvm_to_refuse() {
        for text in ["", ",", "))a", "a<", "é(>,<", &"(".repeat(1 << 16)] {
            let pipeline = Pipeline::parse(text);
            assert_eq!((pipeline.as_str(), pipeline.is_local()), (text, false));
        }
    }

    #[test]
    fn a_local_pipeline_has_only_function_adaptors_at_its_top() {
        let local = ["function(sroa)", "function(sroa,loop(licm)),function(dce)"];
        let others = ["sroa", "function", "function(dce),inline", "cgscc(function(dce))", "function(dce),"];
        check(Pipeline::is_local, &local, &others);
        let marked = ["forceattrs,function(dce)", "forceattrs,forceattrs,function(dce)"];
        check(|pipeline| pipeline.after_marking().is_local(), &marked, &["forceattrs", "forceattrs,inline"]);
    }

    #[test]
    fn stock_pipelines_are_known_by_their_level() {
        check(
            |pipeline| pipeline.is_stock("Oz"),
            &["default<Oz>"],
            &["default<O3>", "default<Oz>,dce", "lto<Oz>"],
        );
        check(Pipeline::has_stock, &["module(default<O3>),dce"], &["function(function-simplification<Oz>)"]);
    }

    #[test]
    fn passes_that_drift_are_found_at_any_depth() {
        let drifting = ["forceattrs", "thinlto<O2>", "cgscc(attributor-cgscc)", "function(dce),inferattrs"];
        let steady = ["inferattrs", "module(inferattrs)", "forceattrs,function(dce)"];
        check(Pipeline::may_drift_unseen, &drifting, &steady);
    }
}
