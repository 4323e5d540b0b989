use std::fmt::Debug;

use proptest::prelude::*;
use prost::Message;

use super::arbitrary;
use crate::wire::compiler_gym::{self as pb, event, space};
use crate::wire::optgym::DescribeReply;
use crate::*;

fn through_bytes<M: Message + Default>(message: M) -> M {
    M::decode(message.encode_to_vec().as_slice()).unwrap()
}

proptest! {
    #![proptest_config(arbitrary::config())]

    #[test]
    fn spaces_round_trip(space in arbitrary::space()) {
        prop_assert_eq!(Space::try_from(through_bytes(pb::Space::from(&space)))?, space);
    }

    #[test]
    fn values_round_trip(value in arbitrary::value()) {
        for message in [pb::Event::from(value.clone()), pb::Event::observation(value.clone())] {
            prop_assert_eq!(&Value::try_from(through_bytes(message))?, &value);
        }
    }

    #[test]
    fn damaged_messages_never_panic(
        space in arbitrary::space(),
        value in arbitrary::value(),
        at: prop::sample::Index,
        byte: u8,
    ) {
        let damage = |mut bytes: Vec<u8>| {
            let at = at.index(bytes.len().max(1));
            bytes.iter_mut().skip(at).take(1).for_each(|old| *old = byte);
            bytes
        };
        let space = pb::Space::decode(&*damage(pb::Space::from(&space).encode_to_vec())).map(Space::try_from);
        let value = pb::Event::decode(&*damage(pb::Event::from(value).encode_to_vec())).map(Value::try_from);
        let errors = [space.ok().and_then(Result::err), value.ok().and_then(Result::err)];
        for error in errors.into_iter().flatten() {
            prop_assert_eq!(error.kind(), ErrorKind::Protocol);
        }
    }
}

#[test]
fn nested_type_ids_keep_their_order() {
    let custom = |id: &str, space| Space::Custom { type_id: id.into(), space: Box::new(space) };
    let space = custom("a", custom("b", Space::Permutation { first: 0, len: 2 }));
    let message = pb::Space::from(&space);
    assert_eq!((message.type_id(), message.inner_type_id.join(" ")), ("a", "b permutation".into()));
    assert_eq!(Space::try_from(message), Ok(space));
}

#[test]
fn what_compiler_gym_cannot_read_has_a_stand_in() {
    let opaque = pb::Space::from(&Space::Opaque("json://".into()));
    assert!(matches!((opaque.type_id, opaque.value), (None, Some(space::Value::StringValue(_)))));
    let strings = pb::Space::from(&Space::StringSequence(Range::ANY));
    assert!(matches!((strings.type_id, strings.value), (None, Some(space::Value::SpaceSequence(_)))));
    for empty in [Space::NamedDiscrete(vec![]), Space::Commandline(vec![])] {
        let message = pb::Space::from(&empty);
        assert_eq!(message.value, Some(space::Value::Discrete(pb::DiscreteSpace { n: 0 })));
        assert_eq!(Space::try_from(through_bytes(message)), Ok(empty));
    }

    let value = |format| Value::from(Opaque::new(format, "1"));
    assert!(matches!(pb::Event::observation(value("json://")).value, Some(event::Value::AnyValue(_))));
    assert!(matches!(pb::Event::observation(value("spirv")).value, Some(event::Value::ByteTensor(_))));
    assert!(matches!(pb::Event::from(value("spirv")).value, Some(event::Value::AnyValue(_))));
}

#[track_caller]
fn refused<T: Debug>(result: Result<T>, why: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == ErrorKind::Protocol && error.message().contains(why), "{error:?}");
}

fn any(name: &str, bytes: &[u8]) -> prost_types::Any {
    prost_types::Any { type_url: format!("type.googleapis.com/{name}"), value: bytes.into() }
}

#[test]
fn malformed_values_are_errors() {
    let read = |kind| Value::try_from(pb::Event { value: Some(kind), ..Default::default() });
    let tensor = |shape: &[u64], len| {
        read(event::Value::Int64Tensor(pb::Int64Tensor { shape: shape.into(), value: vec![0; len] }))
    };
    refused(tensor(&[2, 2], 3), "cannot hold 3");
    refused(tensor(&[2, 2], 5), "cannot hold 5");
    refused(tensor(&[], 0), "cannot hold 0");
    refused(tensor(&[1 << 32, 1 << 32], 0), "cannot hold 0");
    refused(tensor(&[u64::MAX, 0], 0), "cannot hold 0");
    refused(tensor(&[1 << 40, 0], 0), "empty rows");
    refused(tensor(&[1; 33], 1), "33 axes");
    refused(read(event::Value::AnyValue(any("other.Thing", b""))), "other.Thing");
    refused(read(event::Value::AnyValue(any("compiler_gym.Opaque", b"\xff"))), "damaged");
    refused(Value::try_from(pb::Event { opaque_format: Some("a".into()), ..Default::default() }), "opaque");
    refused(
        Value::try_from(pb::Event { inner_type_id: vec![String::new(); 99], ..Default::default() }),
        "ids",
    );
}

#[test]
fn malformed_spaces_are_errors() {
    let read = |kind| Space::try_from(pb::Space { value: Some(kind), ..Default::default() });
    refused(Space::try_from(pb::Space::default()), "missing");
    refused(read(space::Value::Discrete(pb::DiscreteSpace { n: -1 })), "-1 members");
    refused(read(space::Value::AnyValue(any("compiler_gym.Opaque", b""))), "compiler_gym.Opaque");
    refused(read(space::Value::SpaceSequence(Default::default())), "missing");
    refused(Space::try_from(pb::Space { stands_for: 1, ..(&Space::TEXT).into() }), "wrong kind");

    let zeros = |len| Some(pb::ByteTensor { shape: vec![len as u64], value: vec![0; len] });
    refused(read(space::Value::ByteBox(pb::ByteBox { low: zeros(1), high: zeros(2) })), "shapes");
    refused(read(space::Value::ByteBox(pb::ByteBox { low: zeros(1), high: None })), "lacks");

    let permutation =
        |space: Space| Space::try_from(pb::Space { type_id: Some("permutation".into()), ..(&space).into() });
    refused(permutation(Space::COUNT), "sequence of integers");
    for (length, element) in [
        (Range::new(3, 3), Range::new(0, 3)),
        (Range::new(3, 4), Range::new(0, 2)),
        (Range::new(3, 3), Range::ANY),
        (Range::new(-1, -1), Range::new(2, 0)),
        (Range::new(0, 0), Range::new(i64::MIN, i64::MAX)),
    ] {
        refused(permutation(Space::IntSequence(Sequence { length, element })), "exactly as long");
    }
}

#[test]
fn programs_round_trip() {
    let command = |name: &str| Command {
        arguments: vec![name.into(), "$IN".into()],
        env: [("A".to_owned(), "1".to_owned())].into(),
        timeout_seconds: 60,
        inputs: vec!["in".into()],
        outputs: vec!["out".into()],
    };
    let config = DynamicConfig {
        build: Some(command("build")),
        run: Some(command("run")),
        pre_run: vec![command("before")],
        post_run: vec![command("after")],
    };
    for program in [
        Program::named("a"),
        Program::new("a", ""),
        Program::named("a").with_file_uri("file:///a.bc"),
        Program::new("a", "int x;").with_dynamic_config(config),
    ] {
        assert_eq!(Program::try_from(through_bytes(pb::Benchmark::from(&program))), Ok(program));
    }
    refused(Command::try_from(pb::Command { timeout_seconds: -1, ..Default::default() }), "-1 s");
}

#[test]
fn descriptions_round_trip() {
    let mut description = Description::new(
        vec![ActionSpace::new("Passes", Space::Commandline(vec!["-a".into()]))],
        vec![
            ObservationSpace::new("Size", Space::COUNT, 0).platform_dependent(),
            ObservationSpace::new("Graph", Space::Opaque("json://".into()), Value::None).nondeterministic(),
        ],
    );
    description.rewards = vec![
        RewardSpace::new("a", "Size", Formula::Gain).maximize(),
        RewardSpace::new("b", "Size", Formula::Normalized).with_initial("O0"),
        RewardSpace::new("c", "Size", Formula::GainRatio("Oz".into())),
        RewardSpace::new("d", "Size", Formula::SizeRatio("Os".into())),
        RewardSpace::new("e", "Size", Formula::Saving("O3".into())),
    ];
    description.objectives = vec![
        Objective::new("Size", Goal::Minimize).with_baseline(Baseline::new("-Oz", "Oz", vec!["-a".into()])),
        Objective::new("Speed", Goal::Maximize),
    ];
    description.roles = Roles {
        env: "x-v0".into(),
        options: [("engine".to_owned(), "opt".to_owned())].into(),
        default_action_space: Some("Passes".into()),
        validation: Some("Valid".into()),
        reproduction: Some("Commands".into()),
        notices: Some("Notices".into()),
        outputs: [(String::new(), "Ir".to_owned())].into(),
        ..Roles::default()
    };
    let spaces = through_bytes(pb::GetSpacesReply::from(&description));
    let mut uses = through_bytes(DescribeReply::from(&description));
    assert_eq!(Description::try_from((spaces.clone(), uses.clone())).unwrap(), description);

    let mut decisions = description.clone();
    (decisions.roles.mask, decisions.roles.over) = (Some("Mask".into()), Some("Over".into()));
    (decisions.rewards[1].is_final, decisions.objectives[0].is_final) = (true, true);
    let mut read = description.clone();
    through_bytes(crate::wire::optgym::DescribeEpisodesReply::from(&decisions)).complete(&mut read);
    assert_eq!(read, decisions);

    uses.rewards[0].formula = 99;
    assert_eq!(Description::try_from((spaces, uses)).unwrap().rewards, description.rewards[1..]);
}
