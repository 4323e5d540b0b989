//! The compiled schema against `wire-schema.tsv`, which lists what CompilerGym 0.2.5 puts on the wire.

use std::collections::BTreeSet;

use optgym_proto::wire::FILE_DESCRIPTOR_SET;
use prost::Message;
use prost_types::field_descriptor_proto::Label;
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet};

const ADDITIONS: [&str; 5] = [
    "Event\t1000\tinner_type_id\trepeated string",
    "Event\t1001\topaque_format\tstring\toptional_opaque_format",
    "Space\t1000\tinner_type_id\trepeated string",
    "Space\t1001\topaque_format\tstring\toptional_opaque_format",
    "Space\t1002\tstands_for\tSpace.Original",
];

fn compiled() -> FileDescriptorProto {
    let files = FileDescriptorSet::decode(FILE_DESCRIPTOR_SET).unwrap().file;
    files.into_iter().find(|file| file.package() == "compiler_gym").unwrap()
}

fn type_of(message: &DescriptorProto, field: &FieldDescriptorProto) -> String {
    let name = match field.type_name() {
        "" => field.r#type().as_str_name().trim_start_matches("TYPE_").to_lowercase(),
        path => path.trim_start_matches(".compiler_gym").trim_start_matches('.').to_owned(),
    };
    match message.nested_type.iter().find(|entry| name == format!("{}.{}", message.name(), entry.name())) {
        Some(map) => format!("map<{}, {}>", type_of(map, &map.field[0]), type_of(map, &map.field[1])),
        None if field.label() == Label::Repeated => format!("repeated {name}"),
        None => name,
    }
}

fn row(message: &DescriptorProto, field: &FieldDescriptorProto) -> String {
    let oneof = match field.oneof_index {
        // `optional` compiles to a oneof with one field, which the table has under this name.
        Some(_) if field.proto3_optional() => format!("optional_{}", field.name()),
        Some(index) => message.oneof_decl[index as usize].name().to_owned(),
        None => String::new(),
    };
    let row = format!(
        "{}\t{}\t{}\t{}\t{oneof}",
        message.name(),
        field.number(),
        field.name(),
        type_of(message, field)
    );
    row.trim_end().to_owned()
}

#[test]
fn the_messages_are_those_of_the_table() {
    let mut ours = BTreeSet::new();
    for message in &compiled().message_type {
        ours.extend(message.field.iter().map(|field| row(message, field)));
        ours.extend(message.field.is_empty().then(|| message.name().to_owned()));
    }
    let table = include_str!("wire-schema.tsv").lines().skip(1);
    let theirs: BTreeSet<String> = table.map(|line| line.trim_end().to_owned()).collect();
    assert_eq!(Vec::from_iter(theirs.difference(&ours)), [""; 0], "missing from the schema");
    assert_eq!(Vec::from_iter(ours.difference(&theirs)), ADDITIONS, "missing from the table");
}

#[test]
fn the_service_has_the_eight_unary_calls() {
    let file = compiled();
    let [service] = &file.service[..] else { panic!("expected one service") };
    assert_eq!((file.syntax(), service.name()), ("proto3", "CompilerGymService"));
    let names: Vec<&str> = service.method.iter().map(|method| method.name()).collect();
    assert_eq!(
        names.join(" "),
        "GetVersion GetSpaces StartSession ForkSession EndSession Step AddBenchmark SendSessionParameter"
    );
    for method in &service.method {
        assert_eq!(method.input_type(), format!(".compiler_gym.{}Request", method.name()));
        assert_eq!(method.output_type(), format!(".compiler_gym.{}Reply", method.name()));
        assert!(!method.client_streaming() && !method.server_streaming());
    }
}
