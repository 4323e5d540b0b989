//! Generators of spaces and values of every kind.

use std::fmt::Debug;

use ndarray::ArrayD;
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::value::{GRAPH_FORMAT, JSON_FORMAT};
use crate::{Bounds, Opaque, Range, Sequence, Space, Value};

pub fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

fn word() -> impl Strategy<Value = String> + Clone {
    "[a-cé-]{0,3}"
}

fn format() -> impl Strategy<Value = String> {
    prop::sample::select(vec![JSON_FORMAT, GRAPH_FORMAT, "json://other", "spirv", ""]).prop_map(String::from)
}

fn int() -> impl Strategy<Value = i64> + Clone {
    prop_oneof![-5..5_i64, any::<i64>(), Just(i64::MIN), Just(i64::MAX)]
}

fn float() -> impl Strategy<Value = f32> + Clone {
    prop_oneof![-5.0..5.0_f32, prop::num::f32::NORMAL, Just(f32::MIN), Just(f32::MAX)]
}

fn double() -> impl Strategy<Value = f64> + Clone {
    prop_oneof![-5.0..5.0_f64, prop::num::f64::NORMAL, Just(f64::MIN), Just(f64::MAX)]
}

fn tensor<S: Strategy + Clone>(element: S) -> impl Strategy<Value = ArrayD<S::Value>> {
    (vec(0..4_usize, 0..4), any::<bool>()).prop_flat_map(move |(shape, transposed)| {
        vec(element.clone(), shape.iter().product::<usize>()).prop_map(move |elements| {
            let array = ArrayD::from_shape_vec(shape.clone(), elements).unwrap();
            if transposed { array.reversed_axes() } else { array }
        })
    })
}

fn ordered<T: PartialOrd + Debug>(
    end: impl Strategy<Value = T> + Clone,
) -> impl Strategy<Value = (T, T)> + Clone {
    (end.clone(), end).prop_map(|(a, b)| if a <= b { (a, b) } else { (b, a) })
}

fn range<T: PartialOrd + Debug>(end: impl Strategy<Value = T> + Clone) -> impl Strategy<Value = Range<T>> {
    (ordered(end), any::<(bool, bool)>())
        .prop_map(|((min, max), (low, high))| Range { min: low.then_some(min), max: high.then_some(max) })
}

fn length() -> impl Strategy<Value = Range<i64>> {
    range(0..4_i64)
}

fn bounds<T: PartialOrd + Debug + Copy>(
    end: impl Strategy<Value = T> + Clone,
) -> impl Strategy<Value = Bounds<T>> {
    tensor(ordered(end)).prop_map(|ends| Bounds::new(ends.mapv(|e| e.0), ends.mapv(|e| e.1)).unwrap())
}

fn sequence<T: PartialOrd + Debug>(
    end: impl Strategy<Value = T> + Clone,
) -> impl Strategy<Value = Sequence<T>> {
    (length(), range(end)).prop_map(|(length, element)| Sequence { length, element })
}

/// Spaces that have at least one member.
pub fn space() -> impl Strategy<Value = Space> {
    let signed_bytes = (length(), -128..0_i64)
        .prop_map(|(length, min)| Sequence { length, element: Range::new(min, min + 99) });
    let leaf = prop_oneof![
        range(any::<bool>()).prop_map(Space::Bool),
        range(int()).prop_map(Space::Int),
        range(float()).prop_map(Space::Float),
        range(double()).prop_map(Space::Double),
        length().prop_map(Space::String),
        bounds(any::<bool>()).prop_map(Space::BoolBox),
        bounds(any::<u8>()).prop_map(Space::ByteBox),
        bounds(int()).prop_map(Space::IntBox),
        bounds(float()).prop_map(Space::FloatBox),
        bounds(double()).prop_map(Space::DoubleBox),
        sequence(any::<bool>()).prop_map(Space::BoolSequence),
        sequence(0..256_i64).prop_map(Space::ByteSequence),
        signed_bytes.prop_map(Space::ByteSequence),
        sequence(int()).prop_map(Space::IntSequence),
        sequence(float()).prop_map(Space::FloatSequence),
        sequence(double()).prop_map(Space::DoubleSequence),
        length().prop_map(Space::BytesSequence),
        length().prop_map(Space::StringSequence),
        (1..1000_usize).prop_map(Space::Discrete),
        vec(word(), 1..4).prop_map(Space::NamedDiscrete),
        vec(word(), 1..4).prop_map(Space::Commandline),
        (-5..5_i64, 0..6_usize).prop_map(|(first, len)| Space::Permutation { first, len }),
        format().prop_map(Space::Opaque),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            (length(), inner.clone())
                .prop_map(|(length, item)| Space::SpaceSequence { length, item: item.into() }),
            vec(inner.clone(), 0..4).prop_map(Space::List),
            btree_map(word(), inner.clone(), 0..4).prop_map(Space::Dict),
            vec(inner.clone(), 1..4).prop_map(Space::Union),
            (word(), inner).prop_map(|(type_id, space)| Space::Custom { type_id, space: space.into() }),
        ]
    })
}

pub fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        option::of(any::<bool>()).prop_map(|b| b.map_or(Value::None, Value::Bool)),
        int().prop_map(Value::Int),
        float().prop_map(Value::Float),
        double().prop_map(Value::Double),
        word().prop_map(Value::String),
        tensor(any::<bool>()).prop_map(Value::BoolTensor),
        tensor(any::<u8>()).prop_map(Value::ByteTensor),
        tensor(int()).prop_map(Value::IntTensor),
        tensor(float()).prop_map(Value::FloatTensor),
        tensor(double()).prop_map(Value::DoubleTensor),
        tensor(word()).prop_map(Value::StringTensor),
        (format(), vec(any::<u8>(), 0..4)).prop_map(|(format, data)| Opaque::new(format, data).into()),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::List),
            btree_map(word(), inner.clone(), 0..4).prop_map(Value::Dict),
            (word(), inner).prop_map(|(type_id, value)| Value::Custom { type_id, value: value.into() }),
        ]
    })
}
