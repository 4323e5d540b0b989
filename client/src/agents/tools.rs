//! What each tool is for, and what it takes.

use optgym_service::envs;
use serde_json::{Map, Value as Json, json};

use super::{Settings, listing, page};

/// A tool, as a model is told of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tool {
    /// Its name.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// The name and the JSON schema of each parameter. Those that are required come first.
    pub parameters: Vec<(&'static str, Json)>,
    /// How many are required.
    pub required: usize,
}

impl Tool {
    /// The JSON schema of its arguments.
    pub fn schema(&self) -> Map<String, Json> {
        let properties: Map<_, _> =
            self.parameters.iter().map(|(name, it)| (name.to_string(), it.clone())).collect();
        let required: Vec<_> = self.parameters[..self.required].iter().map(|(name, _)| name).collect();
        let fields =
            [("type", json!("object")), ("properties", properties.into()), ("required", json!(required))];
        fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

pub(super) fn all(settings: &Settings) -> Vec<Tool> {
    let of =
        |kind: &str, name, description: &str| (name, json!({ "type": kind, "description": description }));
    let (text, count) = (|name, about| of("string", name, about), |name, about| of("integer", name, about));
    let choice = |name, values: &[&str], about: &str| {
        (name, json!({ "type": "string", "enum": values, "description": about }))
    };
    let tool = |name, required, description, parameters: &[_]| Tool {
        name,
        description,
        parameters: parameters.into(),
        required,
    };
    let (session, page) = (text("session", "From start or fork"), count("page", "From 1"));
    let limit = of("integer", "limit", &format!("Characters in a page; {} by default", page::DEFAULT_SIZE));
    let envs: Vec<_> = envs::all().iter().map(envs::Environment::id).collect();
    let actions =
        json!({ "type": "array", "items": { "type": "string" }, "description": "Their names, in order" });
    let most = settings.search_time.as_secs_f64();

    let mut all = vec![
        tool(
            "start",
            1,
            "Starts a session on a program. The aim is a cost that beats the baseline, the stock compiler's.",
            &[
                text("benchmark", "A file or manifest, or a name such as builtin-v0/json"),
                choice("env", &envs, &format!("{} by default", settings.env)),
                text("objective", "The cost, such as ObjectTextSizeBytes; list shows the choices"),
                text("action_space", "If not the default"),
            ],
        ),
        tool(
            "step",
            2,
            "Takes all the actions or none, and gives the new cost. In llvm-v0 an action is a name such as -Oz or \
             -sroa, a name for some functions such as -gvn@f,g, or a pipeline such as function(sroa,gvn).",
            &[session.clone(), ("actions", actions)],
        ),
        tool(
            "undo",
            1,
            "Takes back the last step, rewrite or search.",
            &[session.clone(), count("count", "How many; 1 by default")],
        ),
        tool("fork", 1, "Copies a session.", std::slice::from_ref(&session)),
        tool(
            "observe",
            2,
            "Shows a page of an observation. Diff and SizeChanges show what the last step did.",
            &[
                session.clone(),
                text("name", "Such as Ir, Source, Assembly, Remarks or FunctionTextSizes; list shows all"),
                text("function", "To see only this one"),
                page.clone(),
                limit.clone(),
            ],
        ),
        tool(
            "list",
            1,
            "Lists what there is to choose from. Each action has a line on what it does.",
            &[
                choice("what", &listing::SUBJECTS, "The kind of thing"),
                text("session", "Needed for all but envs and benchmarks"),
                text("match", "Only lines with this text. For benchmarks, a dataset or folder"),
                page,
                limit,
            ],
        ),
        tool(
            "rewrite",
            2,
            "Replaces a function by your own, in llvm-v0. It is kept only if the program still does what the original \
             does, on unseen inputs too. FunctionCoverage shows which can be checked: those with every block reached.",
            &[
                session.clone(),
                text("text", "The whole definition, as LLVM IR or in the program's own language"),
                text("function", "Its name, if the text does not make that clear"),
            ],
        ),
        tool(
            "validate",
            1,
            "Runs the program against the original, and gives the reward: the share of the baseline that is saved.",
            std::slice::from_ref(&session),
        ),
        tool(
            "search",
            1,
            "Searches for good actions from the start, and moves there if that is better.",
            &[
                session.clone(),
                of(
                    "number",
                    "seconds",
                    &format!("{} by default, and at most {most}", most.min(super::call::SEARCH_SECONDS)),
                ),
                count("steps", "Stop after this many measurements"),
                count("seed", "0 by default"),
            ],
        ),
        tool(
            "save",
            2,
            "Validates the session and saves it.",
            &[
                session.clone(),
                text(
                    "path",
                    "A .json file for a result, which optgym replay checks, or a .toml recipe for a build",
                ),
            ],
        ),
        tool("close", 1, "Ends a session.", &[session]),
    ];
    all.retain(|tool| tool.name != "search" || most > 0.0);
    all
}
