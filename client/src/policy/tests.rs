use serde_json::{Value as Json, json};

use super::*;

/// It inlines where the cost is under 20, or the stock inliner would.
const FORMAT_1: &str = include_str!("format-1.json");

fn with(key: &str, value: Json) -> Result<Policy> {
    let mut json: Json = serde_json::from_str(FORMAT_1).unwrap();
    json.as_object_mut().unwrap().remove("checksum");
    json[key] = value;
    Policy::from_json("mine.json", json.to_string().as_bytes())
}

#[test]
fn format_1_keeps_opening_and_choosing() {
    let policy = Policy::from_json("mine.json", FORMAT_1.as_bytes()).unwrap();
    for (cost, default, action) in
        [(-900.0, 0.0, "inline"), (19.0, 0.0, "inline"), (21.0, 0.0, "keep"), (900.0, 1.0, "inline")]
    {
        assert_eq!(policy.choose(&[Some(cost), Some(default), None]), Ok(action), "{cost}");
    }
    assert_eq!(policy.to_json(), FORMAT_1);
    let error = policy.choose(&[None, Some(0.0), None]).unwrap_err();
    assert_eq!(error.message(), "the policy mine.json: unknown feature \"cost_estimate\"");
}

#[test]
fn a_file_is_read_as_people_save_it() {
    let pretty =
        format!("\u{feff}{:#}\n", serde_json::from_str::<Json>(FORMAT_1).unwrap()).replace('\n', "\r\n");
    assert_eq!(Policy::from_json("a", pretty.as_bytes()).unwrap().to_json(), FORMAT_1);
}

#[test]
fn any_cut_or_changed_digit_is_refused_by_name() {
    let weights = FORMAT_1.find("layers").unwrap();
    for at in 0..FORMAT_1.trim_end().len() {
        let mut changed = FORMAT_1.as_bytes().to_vec();
        if at > weights && changed[at].is_ascii_digit() {
            changed[at] ^= 1;
        } else {
            changed.truncate(at);
        }
        assert!(
            Policy::from_json("mine.json", &changed).unwrap_err().message().starts_with("mine.json: "),
            "{at}"
        );
    }
}

#[test]
fn each_fault_is_named() {
    let layer = |weights: Json, bias: Json| json!([{ "weights": weights, "bias": bias }]);
    for (key, value, expected) in [
        ("format_version", json!(2), "has format 2"),
        ("layer", json!([]), "unknown field `layer`"),
        ("layers", json!([]), "needs a feature, a layer and an action"),
        (
            "layers",
            layer(json!([[1, 2, 3], [1]]), json!([0, 0])),
            "layer 1 has a row of 1 weights for 3 inputs",
        ),
        ("layers", layer(json!([[1], [1]]), json!([0])), "2 rows of weights and 1 biases"),
        ("layers", layer(json!([[1], [1]]), json!([0, 1e99])), "out of range"),
        ("actions", json!(["keep"]), "has 2 outputs, not 1"),
        ("scaling", json!("log"), "unknown variant `log`"),
    ] {
        let error = with(key, value).unwrap_err();
        assert!(error.message().starts_with("mine.json: ") && error.message().contains(expected), "{error}");
    }
    let narrow = with("features", json!(["cost_estimate"])).unwrap();
    assert!(
        narrow
            .choose(&[Some(0.0)])
            .unwrap_err()
            .message()
            .contains("are 1 numbers, and its first layer takes 3")
    );
}
