//! What each action does, in a line.

use super::Action;

const TABLE: &str = include_str!("descriptions.tsv");

fn built_in(name: &str) -> Option<&'static str> {
    TABLE.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'))
}

impl Action {
    /// The line for the built-in action called `name`. Any other is described by what it runs.
    pub fn description(&self, name: &str) -> String {
        let runs = || self.opt_runs().iter().map(|run| run.args.join(" ")).collect::<Vec<_>>().join("; ");
        match built_in(name) {
            Some(line) => line.into(),
            None if self.back_end.is_empty() => format!("Runs opt {}", runs()),
            None => format!("Gives the code generator {}", self.back_end.join(" ")),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_built_in_action_has_a_line() {
        let catalog = crate::actions::Catalog::probe(|_| Ok(())).unwrap();
        for (name, _) in catalog.passes_all.iter().chain(&catalog.optimize) {
            assert!(super::built_in(name).is_some(), "{name}");
        }
    }
}
