use std::collections::BTreeSet;

use ndarray::array;
use proptest::prelude::*;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde_json::json;

use super::arbitrary;
use crate::{Bounds, ErrorKind, Opaque, Range, Result, Sequence, Space, Value};

fn sample(space: &Space, seed: u64) -> Result<Value> {
    space.sample(&mut ChaCha8Rng::seed_from_u64(seed))
}

proptest! {
    #![proptest_config(arbitrary::config())]

    #[test]
    fn a_sample_is_a_member_and_follows_from_its_seed(space in arbitrary::space(), seed: u64) {
        let value = sample(&space, seed)?;
        prop_assert!(space.contains(&value), "{value:?}");
        prop_assert_eq!(sample(&space, seed)?, value);
    }

    #[test]
    fn a_member_comes_back_from_its_json(space in arbitrary::space(), seed: u64) {
        let value = sample(&space, seed)?;
        let read = space.member_from_json(&serde_json::from_str(&value.to_json().to_string())?);
        // Two spaces of a union may have members with one JSON form.
        if format!("{space:?}").contains("Union") {
            prop_assert!(read.is_some());
        } else {
            prop_assert_eq!(read, Some(value));
        }
    }
}

#[test]
fn near_misses_are_not_members() {
    let pair = Sequence { length: Range::new(2, 2), element: Range::new(0, 9) };
    let permutation = Space::Permutation { first: 1, len: 3 };
    let dict = Space::Dict([("a".to_owned(), Space::COUNT)].into());
    let custom = |id: &str| Value::Custom { type_id: id.into(), value: Box::new(1.into()) };
    let unit_box = Space::IntBox(Bounds::uniform(&[2], 0, 1));
    let cases: Vec<(Space, Value, Value)> = vec![
        (Space::COUNT, 0.into(), (-1).into()),
        (Space::Double(Range::ANY), 1.0.into(), 1.into()),
        (Space::Double(Range::at_least(0.0)), f64::INFINITY.into(), f64::NAN.into()),
        (Space::String(Range::new(1, 1)), "é".into(), "ab".into()),
        (Space::Discrete(3), 2.into(), 3.into()),
        (Space::Commandline(vec!["-a".into()]), 0.into(), (-1).into()),
        (unit_box.clone(), vec![0_i64, 1].into(), vec![0_i64, 2].into()),
        (unit_box, vec![1_i64, 1].into(), array![[1_i64, 1]].into_dyn().into()),
        (Space::IntSequence(pair), array![[1_i64], [2]].into_dyn().into(), vec![1_i64].into()),
        (Space::IntSequence(pair), vec![0_i64, 9].into(), vec![0_i64, 10].into()),
        (Space::ByteSequence(pair), vec![0_u8, 9].into(), vec![0_u8, 255].into()),
        (permutation.clone(), vec![3_i64, 1, 2].into(), vec![1_i64, 1, 2].into()),
        (permutation.clone(), vec![1_i64, 2, 3].into(), vec![i64::MIN, 1, 2].into()),
        (permutation, vec![1_i64, 2, 3].into(), vec![1_i64, 2].into()),
        (Space::List(vec![Space::COUNT]), Value::List(vec![1.into()]), Value::List(vec![])),
        (dict.clone(), Value::dict([("a", 1.into())]), Value::dict([("b", 1.into())])),
        (dict, Value::dict([("a", 1.into())]), Value::dict([("a", (-1).into())])),
        (Space::Union(vec![Space::COUNT, Space::TEXT]), "a".into(), Value::None),
        (Space::Opaque("a".into()), Opaque::new("a", "").into(), Opaque::new("b", "").into()),
        (Space::Custom { type_id: "a".into(), space: Box::new(Space::COUNT) }, custom("a"), custom("b")),
    ];
    for (space, member, outsider) in cases {
        assert!(space.contains(&member), "{space:?} lacks {member:?}");
        assert!(!space.contains(&outsider), "{space:?} holds {outsider:?}");
    }
}

#[test]
fn samples_reach_every_member_of_a_small_space() {
    let nothing = Box::new(Space::Discrete(0));
    for (space, members) in [
        (Space::Bool(Range::ANY), 2),
        (Space::Int(Range::new(-1, 1)), 3),
        (Space::Permutation { first: 0, len: 3 }, 6),
        (Space::Union(vec![Space::Discrete(0), Space::Discrete(2), Space::Bool(Range::ANY)]), 4),
        (Space::BoolSequence(Sequence { length: Range::new(0, 2), element: Range::ANY }), 7),
        (Space::SpaceSequence { length: Range::ANY, item: nothing }, 1),
    ] {
        let seen: BTreeSet<String> =
            (0..200).map(|seed| sample(&space, seed).unwrap().to_json().to_string()).collect();
        assert_eq!(seen.len(), members, "{space:?}");
    }
}

#[test]
fn unbounded_samples_are_modest() {
    let infinite = Space::Double(Range::new(f64::NEG_INFINITY, f64::INFINITY));
    for space in [Space::Int(Range::ANY), Space::COUNT, Space::Float(Range::at_least(0.0)), infinite] {
        let numbers: Vec<f64> =
            (0..50).map(|seed| sample(&space, seed).unwrap().as_number().unwrap()).collect();
        assert!(
            numbers.iter().all(|n| n.abs() <= 100.0) && numbers[0] != numbers[1],
            "{space:?}: {numbers:?}"
        );
    }
}

#[test]
fn empty_and_vast_spaces_cannot_be_sampled() {
    for space in [
        Space::Discrete(0),
        Space::Union(vec![]),
        Space::Int(Range::new(1, 0)),
        Space::Double(Range::at_least(f64::NAN)),
        Space::String(Range::new(-2, -1)),
        Space::ByteBox(Bounds::uniform(&[1], 1, 0)),
        Space::ByteSequence(Sequence { length: Range::at_least(1), element: Range::at_least(256) }),
        Space::Permutation { first: i64::MAX, len: 2 },
    ] {
        assert_eq!(sample(&space, 0).unwrap_err().kind(), ErrorKind::InvalidArgument, "{space:?}");
    }
    for space in [Space::String(Range::at_least(i64::MAX)), Space::Permutation { first: 0, len: usize::MAX }]
    {
        assert_eq!(sample(&space, 0).unwrap_err().kind(), ErrorKind::LimitExceeded, "{space:?}");
    }
}

#[test]
fn json_that_is_no_member_is_refused() {
    for (space, json) in [
        (Space::COUNT, json!(-1)),
        (Space::COUNT, json!(1.5)),
        (Space::BYTES, json!([256])),
        (Space::BYTES, json!(1)),
        (Space::IntSequence(Sequence::ANY), json!([[1, 2], [3], [4, 5, 6]])),
        (Space::List(vec![Space::COUNT]), json!([1, 2])),
    ] {
        assert_eq!(space.member_from_json(&json), None, "{json}");
    }
}
