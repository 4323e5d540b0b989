//! A function that an agent has written, as an action.

use serde::{Deserialize, Serialize};

use crate::Value;

const TYPE_ID: &str = "optgym.rewrite";

/// New text for a function. As a [`Value`] it is no member of an action space, and only some environments take it.
/// That action's name is this as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "rewrite", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Rewrite {
    /// Definitions in the compiler's IR. Each takes the place of the function of its name, or is added.
    Ir {
        /// The definitions.
        text: String,
    },
    /// A definition in the benchmark's own language.
    Source {
        /// The function that it replaces. Empty to have that read from the text.
        #[serde(default)]
        function: String,
        /// The definition, after any helpers that it needs.
        text: String,
    },
}

impl Rewrite {
    /// The session parameter that asks for the source of one function, by its name.
    pub const SOURCE_PARAMETER: &str = "optgym.get_function_source";

    /// The rewrite that `action` is, if it is one.
    pub fn of(action: &Value) -> Option<Self> {
        let Value::Custom { type_id, value } = action else { return None };
        (type_id == TYPE_ID).then(|| serde_json::from_value(value.to_json()).ok())?
    }
}

impl From<Rewrite> for Value {
    fn from(rewrite: Rewrite) -> Self {
        let fields = match rewrite {
            Rewrite::Ir { text } => Value::dict([("rewrite", "ir".into()), ("text", text.into())]),
            Rewrite::Source { function, text } => Value::dict([
                ("rewrite", "source".into()),
                ("function", function.into()),
                ("text", text.into()),
            ]),
        };
        Value::Custom { type_id: TYPE_ID.into(), value: Box::new(fields) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ActionSpace, Space};

    #[test]
    fn rewrites_and_pipelines_come_back_from_their_names() {
        let named = ActionSpace::new("named", Space::Commandline(vec!["-a".into(), "f(x,y)".into()]));
        let rewrites = [
            Rewrite::Ir { text: "define void @f() {\n  ret void\n}".into() },
            Rewrite::Source { function: "f".into(), text: "void f(int a, int b) { \"@\"; }".into() },
        ];
        let scoped = Value::scoped("function(a,b)".into(), vec!["f".into(), "g".into()]);
        assert_eq!(named.action(&named.name_of(&scoped)).unwrap(), scoped);
        for action in rewrites.map(Value::from).into_iter().chain(["a".into(), "a,b".into()]) {
            for space in [&named, &ActionSpace::new("free", Space::TEXT)] {
                assert_eq!(space.action(&space.name_of(&action)).unwrap(), action);
            }
        }
        assert_eq!(named.action("f(x,y)").unwrap(), Value::Int(1));
        assert!(named.action("b").unwrap_err().message().contains("unknown action"));
    }
}
