//! Converters between users' own Rust types and the spaces and values that carry a `type_id`.

use std::any::{Any, TypeId, type_name};
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use crate::space::PERMUTATION;
use crate::{Error, Result, Space, Value};

type Encode<P> = Box<dyn Fn(&dyn Any) -> Option<P> + Send + Sync>;
type Decode<P> = Box<dyn Fn(P) -> Result<Box<dyn Any + Send>> + Send + Sync>;

/// Converters by `type_id`. A `Registry<Value>` turns your own types into [`Value::Custom`] and back, and a
/// `Registry<Space>` does the same with [`Space::Custom`].
///
/// Custom spaces and values cross the wire whether or not anyone has a converter for them.
///
/// ```
/// use optgym_proto::{Error, Registry, Space, Value};
///
/// #[derive(Debug, PartialEq)]
/// struct Unroll(i64);
///
/// #[derive(Debug, PartialEq)]
/// struct UnrollBelow(usize);
///
/// let mut values = Registry::<Value>::new();
/// values.register("unroll", |unroll: &Unroll| unroll.0.into(), |value| value.try_into().map(Unroll))?;
///
/// let mut spaces = Registry::<Space>::new();
/// spaces.register(
///     "unroll",
///     |below: &UnrollBelow| Space::Discrete(below.0),
///     |space| space.discrete_len().map(UnrollBelow).ok_or_else(|| Error::invalid("not discrete")),
/// )?;
///
/// let (space, action) = (spaces.encode(&UnrollBelow(8))?, values.encode(&Unroll(4))?);
/// assert!(space.contains(&action));
/// assert_eq!(values.decode::<Unroll>(action)?, Unroll(4));
/// assert_eq!(spaces.decode::<UnrollBelow>(space)?, UnrollBelow(8));
/// # Ok::<(), Error>(())
/// ```
pub struct Registry<P> {
    encoders: HashMap<TypeId, Encode<P>>,
    decoders: BTreeMap<String, Decode<P>>,
}

impl<P: Tagged> Registry<P> {
    /// A registry with no converters.
    pub fn new() -> Self {
        Self { encoders: HashMap::new(), decoders: BTreeMap::new() }
    }

    /// Ties `T` to `type_id`. The two functions deal in what lies inside the `Custom` wrapper.
    ///
    /// It is an error if either is registered already, or if `type_id` is the protocol's own `permutation`.
    pub fn register<T: Any + Send>(
        &mut self,
        type_id: &str,
        encode: impl Fn(&T) -> P + Send + Sync + 'static,
        decode: impl Fn(P) -> Result<T> + Send + Sync + 'static,
    ) -> Result<()> {
        if type_id == PERMUTATION || self.decoders.contains_key(type_id) {
            return Err(Error::invalid(format!("the type id {type_id:?} is taken")));
        }
        if self.encoders.contains_key(&TypeId::of::<T>()) {
            return Err(Error::invalid(format!("{} has a converter already", type_name::<T>())));
        }
        let id = type_id.to_owned();
        let encode = move |item: &dyn Any| Some(encode(item.downcast_ref()?).tag(id.clone()));
        self.encoders.insert(TypeId::of::<T>(), Box::new(encode));
        self.decoders.insert(type_id.to_owned(), Box::new(move |plain| Ok(Box::new(decode(plain)?))));
        Ok(())
    }

    /// `item` as a custom space or value.
    pub fn encode<T: Any>(&self, item: &T) -> Result<P> {
        let encoded = self.encoders.get(&TypeId::of::<T>()).and_then(|encode| encode(item));
        encoded.ok_or_else(|| Error::invalid(format!("{} has no converter", type_name::<T>())))
    }

    /// The `T` that `custom` stands for.
    pub fn decode<T: Any>(&self, custom: P) -> Result<T> {
        let mismatch = |_| Error::invalid(format!("the type id is not that of {}", type_name::<T>()));
        self.decode_any(custom)?.downcast().map(|item| *item).map_err(mismatch)
    }

    /// Whichever registered type `custom` stands for.
    pub fn decode_any(&self, custom: P) -> Result<Box<dyn Any + Send>> {
        let (type_id, plain) = custom.untag().ok_or_else(|| Error::invalid("there is no type id"))?;
        let index = crate::position_by_name("type id", &type_id, self.decoders.keys());
        index.and_then(|_| self.decoders[&type_id](plain).map_err(|e| e.context(&type_id)))
    }
}

impl<P: Tagged> Default for Registry<P> {
    fn default() -> Self {
        Self::new()
    }
}

impl<P> fmt::Debug for Registry<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.decoders.keys()).finish()
    }
}

/// [`Space`] or [`Value`]. It is not exported, so nothing else can implement it.
pub trait Tagged: Sized + 'static {
    fn tag(self, type_id: String) -> Self;
    fn untag(self) -> Option<(String, Self)>;
}

impl Tagged for Value {
    fn tag(self, type_id: String) -> Self {
        Value::Custom { type_id, value: Box::new(self) }
    }

    fn untag(self) -> Option<(String, Self)> {
        let Value::Custom { type_id, value } = self else { return None };
        Some((type_id, *value))
    }
}

impl Tagged for Space {
    fn tag(self, type_id: String) -> Self {
        Space::Custom { type_id, space: Box::new(self) }
    }

    fn untag(self) -> Option<(String, Self)> {
        let Space::Custom { type_id, space } = self else { return None };
        Some((type_id, *space))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clashes_and_mismatches_are_errors() {
        let mut values = Registry::<Value>::new();
        values.register("count", |n: &i64| (*n).into(), i64::try_from).unwrap();
        for taken in ["count", "permutation"] {
            assert!(values.register(taken, |b: &bool| (*b).into(), bool::try_from).is_err());
        }
        assert!(values.register("again", |n: &i64| (*n).into(), i64::try_from).is_err());

        assert!(values.encode(&true).is_err());
        assert!(values.decode::<bool>(values.encode(&1_i64).unwrap()).is_err());
        assert!(values.decode::<i64>(Value::Int(1)).is_err());
        assert!(values.decode::<i64>(Value::Int(1).tag("other".into())).is_err());
        assert!(values.decode::<i64>(Value::None.tag("count".into())).is_err());
    }
}
