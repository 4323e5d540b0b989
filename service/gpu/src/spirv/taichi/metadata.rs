//! `metadata.json` and `graphs.json` as typed structures. Reading and writing them changes nothing: keys that
//! are not known here are kept, and each release's way of spelling a list is remembered.

use optgym_proto::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

type Others = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub fields: Vec<Field>,
    pub kernels: Vec<Kernel>,
    pub required_caps: Vec<Pair<String, u64>>,
    pub root_buffer_size: usize,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair<K, V> {
    pub key: K,
    pub value: V,
}

/// A value for each argument: in order up to Taichi 1.6, and from 1.7 in any order, under its path.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum ByArgument<T> {
    Keyed(Vec<Pair<Vec<i64>, T>>),
    Plain(Vec<T>),
}

/// Which argument or root buffer is meant: a number up to Taichi 1.6, and from 1.7 a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a list of them")]
pub enum Id {
    Number(i64),
    Path(Vec<i64>),
}

/// A dense array in the root buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub field_name: String,
    pub dtype: u32,
    pub shape: Vec<usize>,
    pub element_shape: Vec<usize>,
    pub mem_offset_in_parent: usize,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    #[serde(rename = "ctx_attribs")]
    pub context: Context,
    #[serde(rename = "tasks_attribs")]
    pub tasks: Vec<Task>,
    #[serde(flatten)]
    others: Others,
}

/// A kernel's arguments and return values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    #[serde(rename = "arg_attribs_vec_")]
    pub arguments: ByArgument<Attributes>,
    #[serde(rename = "arr_access")]
    pub access: ByArgument<Access>,
    #[serde(rename = "args_bytes_")]
    pub argument_bytes: usize,
    /// Up to Taichi 1.6, the room after the arguments for the shapes of arrays.
    #[serde(rename = "extra_args_bytes_", default, skip_serializing_if = "Option::is_none")]
    pub shape_bytes: Option<usize>,
    /// From Taichi 1.6, the layout of the arguments.
    #[serde(rename = "args_type_", default, skip_serializing_if = "Option::is_none")]
    pub argument_type: Option<Type>,
    #[serde(rename = "ret_attribs_vec_")]
    pub returns: Vec<Attributes>,
    #[serde(rename = "rets_bytes_")]
    pub return_bytes: usize,
    #[serde(rename = "rets_type_", default, skip_serializing_if = "Option::is_none")]
    pub return_type: Option<Type>,
    #[serde(flatten)]
    others: Others,
}

/// What a kernel does with an array: 1 to read and 2 to write, added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access(pub u32);

/// One argument or return value. Which of these mean anything depends on the release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub dtype: u32,
    /// Whether it is an ndarray or a texture.
    pub is_array: bool,
    pub field_dim: u64,
    pub element_shape: Vec<usize>,
    pub offset_in_mem: usize,
    pub stride: usize,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Type {
    pub type_kind: u32,
    pub content: Content,
}

/// Each kind of type has one of these keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub dtype: Option<u32>,
    #[serde(rename = "pointee_", default, skip_serializing_if = "Option::is_none")]
    pub pointee: Option<Box<Type>>,
    /// A tensor's, with its `shape`.
    #[serde(rename = "element_", default, skip_serializing_if = "Option::is_none")]
    pub element: Option<Box<Type>>,
    #[serde(rename = "shape_", default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<usize>>,
    #[serde(rename = "elements_", default, skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<Member>>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub offset: usize,
    #[serde(rename = "type")]
    pub ty: Type,
}

/// One dispatch of the shader `NAME.spv`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    #[serde(rename = "advisory_total_num_threads")]
    pub threads: u32,
    #[serde(rename = "advisory_num_threads_per_group")]
    pub threads_per_group: u32,
    pub buffer_binds: Vec<BufferBind>,
    pub texture_binds: Vec<TextureBind>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BufferBind {
    pub binding: u32,
    pub buffer: Buffer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    #[serde(rename = "type")]
    pub kind: BufferKind,
    /// For an ndarray, the argument.
    pub root_id: Id,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BufferKind(pub u32);

impl BufferKind {
    pub const ROOT: Self = Self(0);
    pub const TEMPORARIES: Self = Self(1);
    pub const ARGUMENTS: Self = Self(2);
    pub const RETURNS: Self = Self(3);
    pub const NDARRAY: Self = Self(5);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextureBind {
    pub binding: u32,
    pub arg_id: Id,
    pub is_storage: bool,
}

/// Each graph under its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graphs(pub Vec<Pair<String, Graph>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub dispatches: Vec<Dispatch>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub kernel_name: String,
    pub symbolic_args: Vec<Symbol>,
    #[serde(flatten)]
    others: Others,
}

/// A graph's argument. Dispatches that name the same one share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symbol {
    pub name: String,
    /// 0 for a scalar, 1 a matrix, 2 an ndarray, 3 a texture and 4 a texture to write.
    pub tag: u32,
    pub dtype_id: u32,
    pub element_shape: Vec<usize>,
    /// Taichi leaves this and `num_channels` uninitialised where they do not apply.
    pub field_dim: u64,
    pub num_channels: u64,
    #[serde(flatten)]
    others: Others,
}

impl Metadata {
    pub fn parse(json: &[u8]) -> Result<Self> {
        parse(json).map_err(|error| error.context("metadata.json is not Taichi's"))
    }

    pub fn to_json(&self) -> String {
        to_json(self)
    }
}

impl Graphs {
    pub fn parse(json: &[u8]) -> Result<Self> {
        parse(json).map_err(|error| error.context("graphs.json is not Taichi's"))
    }

    pub fn to_json(&self) -> String {
        to_json(self)
    }
}

impl<T> ByArgument<T> {
    /// The entry of the kernel's own argument at this position.
    pub fn get(&self, at: usize) -> Option<&T> {
        match self {
            Self::Keyed(pairs) => pairs.iter().find(|pair| pair.key == [at as i64]).map(|pair| &pair.value),
            Self::Plain(values) => values.get(at),
        }
    }
}

/// A derived one would say only that neither layout fits, and not which key is at fault.
impl<'de, T: DeserializeOwned> Deserialize<'de> for ByArgument<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let list = serde_json::Value::deserialize(deserializer)?;
        match list[0].get("key") {
            Some(_) => serde_json::from_value(list).map(Self::Keyed),
            None => serde_json::from_value(list).map(Self::Plain),
        }
        .map_err(serde::de::Error::custom)
    }
}

impl Id {
    /// The position, unless it is that of something inside an argument.
    pub fn position(&self) -> Option<usize> {
        match self {
            Self::Number(number) => usize::try_from(*number).ok(),
            Self::Path(path) => path.first().filter(|_| path.len() == 1).and_then(|&at| at.try_into().ok()),
        }
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let json = crate::kernel::source::ascii_compatible(json)?;
    serde_json::from_slice(json).map_err(|error| Error::invalid_benchmark(error.to_string()))
}

/// As Taichi writes it: on one line, with the keys sorted.
fn to_json(value: &impl Serialize) -> String {
    let mut json = serde_json::json!(value);
    json.sort_all_objects();
    json.to_string()
}
