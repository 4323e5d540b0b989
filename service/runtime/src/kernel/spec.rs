//! A manifest's `[kernel]` table, how it travels in a bundle, and the launch that it stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::{Argument, Element, Expression, Grid, Launch, Number, Type, Variables};

const FORMAT_VERSION: u32 = 1;
/// In a bundle: a manifest that has only the version and the `[kernel]` table, beside the files that it names.
pub const STORED: &str = ".kernel/launch.toml";
/// The most that one launch's arguments may add up to.
const MAX_BYTES: usize = 1 << 30;
/// Of one tunable.
const MAX_VALUES: usize = 4096;
/// Enough for a sum of floats that is fused or reordered.
const TOLERANCE: f64 = 1e-4;

/// How to launch a kernel. docs/reference/kernels.md describes each key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub name: Option<String>,
    pub global: Vec<Expression>,
    pub local: Vec<Expression>,
    pub tolerance: Option<f64>,
    pub seed: u32,
    pub timeout_seconds: Option<f64>,
    /// Conditions that the tunables must meet.
    pub require: Vec<Expression>,
    /// The values of each macro that can be tuned. The first is where an episode starts.
    pub tunables: BTreeMap<String, Vec<i64>>,
    pub args: Vec<ArgumentSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgumentSpec {
    pub name: Option<String>,
    /// By default a scalar if it has a `value`, and otherwise a buffer.
    pub kind: Option<Kind>,
    #[serde(rename = "type")]
    pub ty: Type,
    pub count: Option<Expression>,
    pub value: Option<Number>,
    /// Repeated, if `count` asks for more.
    pub values: Option<Vec<Number>>,
    pub file: Option<String>,
    pub fill: Option<Fill>,
    /// The least and the greatest random number.
    pub range: Option<[Number; 2]>,
    pub expected: Option<Vec<Number>>,
    pub expected_file: Option<String>,
    /// `false` for a buffer whose contents may differ from run to run.
    pub check: Option<bool>,
    pub tolerance: Option<f64>,
    pub set: Option<u32>,
    /// By default one more than that of the buffer or uniform before, or 0.
    pub binding: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Global memory, or a storage buffer.
    Buffer,
    /// Passed by value. In Vulkan, the scalars in order are the push constants.
    Scalar,
    /// Constant memory, or a uniform buffer.
    Uniform,
    /// Memory that a work group shares.
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fill {
    Random,
    Zero,
    /// 0, 1, 2 and so on.
    Index,
}

#[derive(Serialize, Deserialize)]
struct Stored<S> {
    format_version: u32,
    kernel: S,
}

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::invalid_benchmark(why))
}

/// Whether `name` can be a macro's, and there are 1 to [`MAX_VALUES`] different `values`.
pub fn is_tunable(name: &str, values: &[i64]) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && (1..=MAX_VALUES).contains(&values.len())
        && BTreeSet::from_iter(values).len() == values.len()
}

impl Spec {
    /// The `[kernel]` table of a manifest that states its version.
    pub fn parse(manifest: &str) -> Result<Self> {
        let damaged = |error: toml::de::Error| {
            Error::invalid_benchmark(format!("the kernel's launch is damaged: {}", error.message()))
        };
        match toml::from_str::<Stored<serde::de::IgnoredAny>>(manifest).map_err(damaged)?.format_version {
            FORMAT_VERSION => Ok(toml::from_str::<Stored<Self>>(manifest).map_err(damaged)?.kernel),
            other => Err(Error::unsupported(format!(
                "the kernel's launch has format {other}, and this optgym reads format {FORMAT_VERSION}"
            ))),
        }
    }

    /// The one that came with a benchmark, if one did.
    pub fn of(bundle: &Bundle) -> Result<Option<Self>> {
        bundle.files.get(STORED).map(|bytes| Self::parse(&String::from_utf8_lossy(bytes))).transpose()
    }

    /// Puts it in a bundle with the files that it names, which `read` supplies. Fails if it cannot be launched.
    pub fn store(mut self, bundle: &mut Bundle, mut read: impl FnMut(&str) -> Result<Bytes>) -> Result<()> {
        let files = self.args.iter_mut().flat_map(|arg| [&mut arg.file, &mut arg.expected_file]).flatten();
        for (at, name) in files.enumerate() {
            let contents = read(name)?;
            *name = format!(".kernel/data-{at}");
            bundle.files.insert(name.clone(), contents);
        }
        self.check(bundle, &self.variables(bundle))?;
        let text = toml::to_string(&Stored { format_version: FORMAT_VERSION, kernel: self });
        let text = text.map_err(|error| Error::invalid_benchmark(error.to_string()))?;
        bundle.files.insert(STORED.into(), text.into());
        Ok(())
    }

    /// The names that expressions can use: the bundle's integer `-D` flags, and each other tunable at its first
    /// value.
    pub fn variables(&self, bundle: &Bundle) -> Variables {
        let flags = bundle.units.first().map_or(&[][..], |unit| &unit.flags);
        let defined = flags.iter().enumerate().filter_map(|(at, flag)| {
            let definition = Some(flag.strip_prefix("-D")?).filter(|joined| !joined.is_empty());
            let (name, value) = definition.or(flags.get(at + 1).map(String::as_str))?.split_once('=')?;
            Some((name.to_owned(), value.parse().ok()?))
        });
        let first = self.tunables.iter().filter_map(|(name, values)| Some((name.clone(), *values.first()?)));
        first.chain(defined).collect()
    }

    /// The time limit of one run, if it sets one.
    pub fn timeout(&self) -> Option<Duration> {
        Some(
            Duration::try_from_secs_f64(self.timeout_seconds?).ok()?.min(crate::limits::get().requested_time),
        )
    }

    /// The first condition of `require` that does not hold.
    pub fn unmet(&self, variables: &Variables) -> Result<Option<&Expression>> {
        for condition in &self.require {
            if condition.evaluate(variables)? == 0 {
                return Ok(Some(condition));
            }
        }
        Ok(None)
    }

    pub fn grid(&self, variables: &Variables) -> Result<Grid> {
        if !(1..=3).contains(&self.global.len()) {
            return refuse("kernel.global needs one to three sizes, as in: global = [1024]");
        } else if ![0, self.global.len()].contains(&self.local.len()) {
            return refuse("kernel.local must have as many sizes as kernel.global");
        }
        let sizes = |what, list: &[Expression]| -> Result<Vec<usize>> {
            list.iter().map(|size| size.size(what, variables)).collect()
        };
        let local = Some(sizes("kernel.local", &self.local)?).filter(|local| !local.is_empty());
        Ok(Grid { global: sizes("kernel.global", &self.global)?, local })
    }

    /// Finds every fault without making any data, and returns each argument's size in bytes.
    pub fn check(&self, bundle: &Bundle, variables: &Variables) -> Result<Vec<usize>> {
        let tolerances = self.args.iter().filter_map(|arg| arg.tolerance).chain(self.tolerance);
        if let Some(tolerance) = tolerances.into_iter().find(|value| !(value.is_finite() && *value >= 0.0)) {
            return refuse(format!("a tolerance must be 0 or more, not {tolerance}"));
        }
        if let Some(seconds) = self.timeout_seconds.filter(|value| !(0.001..=86_400.0).contains(value)) {
            return refuse(format!("the timeout must be from 1 ms to a day, not {seconds} s"));
        }
        for (name, values) in &self.tunables {
            if !is_tunable(name, values) {
                return refuse(format!(
                    "the tunable {name:?} needs a macro's name and 1 to {MAX_VALUES} different values"
                ));
            }
        }
        if let Some(condition) = self.unmet(variables)? {
            return refuse(format!("the tunables do not meet the condition {condition}"));
        }
        self.grid(variables)?;
        let size = |(at, arg): (usize, &ArgumentSpec)| {
            arg.bytes(bundle, variables).map_err(|error| error.context(arg.label(at)))
        };
        let sizes: Vec<_> = self.args.iter().enumerate().map(size).collect::<Result<_>>()?;
        if sizes.iter().sum::<usize>() > MAX_BYTES {
            return Err(Error::new(ErrorKind::LimitExceeded, "the kernel's arguments add up to over 1 GiB"));
        }
        Ok(sizes)
    }

    /// The launch, with its data read from `bundle` or made from the seed.
    pub fn launch(&self, bundle: &Bundle, variables: &Variables) -> Result<Launch> {
        let (sizes, mut next_binding) = (self.check(bundle, variables)?, 0u32);
        let mut arguments = Vec::new();
        for (at, (arg, bytes)) in self.args.iter().zip(sizes).enumerate() {
            let (kind, binding) = (arg.kind(), arg.binding.unwrap_or(next_binding));
            if matches!(kind, Kind::Buffer | Kind::Uniform) {
                next_binding = binding.saturating_add(1);
            }
            let seed = u64::from(self.seed) << 32 | at as u64;
            let given = arg.given(bundle)?.map(|given| given.iter().copied().cycle().take(bytes).collect());
            arguments.push(Argument {
                name: arg.label(at),
                kind,
                ty: arg.ty,
                data: given.unwrap_or_else(|| arg.generate(bytes, seed)).into(),
                expected: arg.read(bundle, arg.expected.as_deref(), &arg.expected_file)?.map(Into::into),
                is_checked: kind == Kind::Buffer && arg.check != Some(false),
                tolerance: arg.tolerance.or(self.tolerance).unwrap_or(TOLERANCE),
                set: arg.set.unwrap_or(0),
                binding,
            });
        }
        Ok(Launch { name: self.name.clone(), grid: self.grid(variables)?, arguments })
    }
}

impl ArgumentSpec {
    /// `count` random values.
    pub fn new(name: &str, kind: Kind, ty: impl Into<Type>, count: usize) -> Self {
        Self {
            name: Some(name.into()),
            kind: Some(kind),
            ty: ty.into(),
            count: Some(count.into()),
            value: None,
            values: None,
            file: None,
            fill: None,
            range: None,
            expected: None,
            expected_file: None,
            check: None,
            tolerance: None,
            set: None,
            binding: None,
        }
    }

    fn label(&self, at: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("argument {at}"))
    }

    fn kind(&self) -> Kind {
        self.kind.unwrap_or(if self.value.is_some() { Kind::Scalar } else { Kind::Buffer })
    }

    /// The bytes that the manifest spells out.
    fn given(&self, bundle: &Bundle) -> Result<Option<Vec<u8>>> {
        let splat = self.value.map(|value| vec![value; self.ty.lanes]);
        self.read(bundle, splat.as_deref().or(self.values.as_deref()), &self.file)
    }

    fn read(
        &self,
        bundle: &Bundle,
        numbers: Option<&[Number]>,
        file: &Option<String>,
    ) -> Result<Option<Vec<u8>>> {
        let (ty, mut bytes) = (self.ty, Vec::new());
        if let Some(name) = file {
            let missing = || Error::invalid_benchmark(format!("the bundle does not hold {name}"));
            bytes = bundle.files.get(name).ok_or_else(missing)?.to_vec();
        } else if let Some(numbers) = numbers {
            if let Some(number) = numbers.iter().find(|number| !ty.element.holds(**number)) {
                return refuse(format!("{number} is not a value of the type {ty}"));
            }
            for vector in numbers.chunks(ty.lanes) {
                vector.iter().for_each(|number| ty.element.write(*number, &mut bytes));
                bytes.resize(bytes.len() + (ty.stride() - ty.lanes) * ty.element.bytes(), 0);
            }
        } else {
            return Ok(None);
        }
        if bytes.is_empty() || !bytes.len().is_multiple_of(ty.bytes()) {
            let (len, each) = (bytes.len(), ty.bytes());
            return refuse(format!("its data has {len} bytes, and each {ty} takes {each}"));
        }
        Ok(Some(bytes))
    }

    fn bytes(&self, bundle: &Bundle, variables: &Variables) -> Result<usize> {
        let sources = [self.value.is_some(), self.values.is_some(), self.file.is_some(), self.fill.is_some()];
        if sources.into_iter().filter(|&is_given| is_given).count() > 1 {
            return refuse("give only one of value, values, file and fill");
        } else if self.expected.is_some() && self.expected_file.is_some() {
            return refuse("give only one of expected and expected_file");
        } else if let Some([low, high]) = self.range {
            let is_sound = |end: Number| self.ty.element.holds(end) && end.as_f64().is_finite();
            if !is_sound(low) || !is_sound(high) || low.as_f64() > high.as_f64() {
                return refuse(format!("{low} to {high} is not a range of the type {}", self.ty));
            }
        }
        let given = self.given(bundle)?.map(|bytes| bytes.len());
        let expected =
            self.read(bundle, self.expected.as_deref(), &self.expected_file)?.map(|bytes| bytes.len());
        let counted = self.count.as_ref().map(|count| count.size("count", variables)).transpose()?;
        let one = (self.kind() == Kind::Scalar).then_some(self.ty.bytes());
        let Some(bytes) = counted.map(|count| count * self.ty.bytes()).or(given).or(expected).or(one) else {
            return refuse("a buffer needs a count, values or a file, and a scalar needs a value");
        };
        if given.max(expected) > Some(bytes) {
            return refuse(format!("it has room for {} values, and more are given", bytes / self.ty.bytes()));
        } else if expected.is_some() && (self.kind() != Kind::Buffer || self.check == Some(false)) {
            return refuse("only a buffer that is checked can have expected values");
        }
        Ok(bytes)
    }

    /// By default floats are from 0 to 1, and integers from 0 to 100, so that most kernels stay in bounds.
    fn generate(&self, len: usize, seed: u64) -> Vec<u8> {
        let element = self.ty.element;
        if self.fill == Some(Fill::Zero) || self.kind() == Kind::Local {
            return vec![0; len];
        }
        let top = if element.is_float() { 1 } else { 100 };
        let range = self.range.unwrap_or([Number::Int(0), Number::Int(top)]);
        let (mut bytes, start) = (Vec::with_capacity(len), scramble(seed));
        for at in 0..(len / element.bytes()) as u64 {
            let number = match self.fill {
                Some(Fill::Index) => Number::Int(at.into()),
                _ => pick(element, range, scramble(start.wrapping_add(at))),
            };
            element.write(number, &mut bytes);
        }
        bytes
    }
}

fn pick(element: Element, range: [Number; 2], bits: u64) -> Number {
    match range {
        [Number::Int(low), Number::Int(high)] if !element.is_float() => {
            Number::Int(low + i128::from(bits) % (high - low + 1).max(1))
        }
        [low, high] => {
            let share = (bits >> 11) as f64 / (1u64 << 53) as f64;
            Number::Float(low.as_f64() + share * (high.as_f64() - low.as_f64()))
        }
    }
}

/// SplitMix64's output at a position. It is spelt out so that the data never changes with a dependency.
fn scramble(position: u64) -> u64 {
    let x = position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
