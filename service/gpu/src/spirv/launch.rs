//! The plan for one compute shader. What its manifest does not give is generated from the shader's own types.

use optgym_proto::{Error, Result};

use super::binary::Shader;
use super::plan::{Plan, Use, by_type, end_of};
use super::reflect::{Binding, Interface, Scalar, Slot};
use super::vulkan::{Bound, Descriptor, Dispatch};
use crate::kernel::{Argument, Element, Grid, Kind, Launch, Type};

/// The grid of a shader with no manifest, by how many sides its work group has.
const GRIDS: [[usize; 3]; 3] = [[1024, 1, 1], [32, 32, 1], [16, 8, 8]];
/// The length of a generated array, for each work item.
const ITEMS_PER_THREAD: usize = 4;
/// Stands in for a set when generating the push constants.
const PUSHED_SET: u32 = 255;
const OWNER: &str = "the shader";

fn refuse<T>(why: String) -> Result<T> {
    Err(Error::invalid_benchmark(why))
}

pub(super) fn plan(mut plan: Plan, shader: &Shader, given: Option<&Launch>) -> Result<Plan> {
    let interface = Interface::of(shader);
    let (entry, local) = entry_point(&interface, given.and_then(|launch| launch.name.as_deref()))?;
    let sides = local.iter().rposition(|&side| side > 1).unwrap_or(0);
    let grid = given.map_or(Grid { global: GRIDS[sides].into(), local: None }, |launch| launch.grid.clone());
    if grid.local.as_ref().is_some_and(|stated| stated.iter().chain(&[1, 1]).take(3).ne(&local)) {
        return refuse(format!("kernel.local differs from the shader's work-group size, {local:?}"));
    }
    let arguments = given.map_or(&[][..], |launch| &launch.arguments);
    let mut bindings = Vec::new();
    for (&slot, binding) in &interface.bindings {
        let is_its = |arg: &&Argument| is_bound(arg) && (arg.set, arg.binding) == slot;
        let mut its = arguments.iter().filter(is_its);
        let (argument, None) = (its.next(), its.next()) else {
            return refuse(format!("the manifest gives {} twice", label(slot)));
        };
        let mut supplier = Supplier { plan: &mut plan, interface: &interface, grid: &grid, slot };
        bindings.push(supplier.bind(binding, argument).map_err(|error| error.context(label(slot)))?);
    }
    let push_constants = push_constants(&plan, &interface, arguments)?.into();
    let groups = grid.groups(&local);
    plan.owners.push(OWNER.into());
    plan.workload.dispatches.push(Dispatch { shader: 0, entry, bindings, push_constants, local, groups });
    Ok(plan)
}

/// Where a manifest and its shader do not match, though it can be run.
pub(super) fn notices(shader: &Shader, launch: &Launch) -> Vec<String> {
    let bindings = Interface::of(shader).bindings;
    let bound = || launch.arguments.iter().filter(|arg| is_bound(arg));
    let unused = bound().filter(|arg| !bindings.contains_key(&(arg.set, arg.binding)));
    let unused =
        unused.map(|arg| format!("the shader has no {} for {}", label((arg.set, arg.binding)), arg.name));
    let with_data = bindings.iter().filter(|(_, binding)| binding.descriptor != Some(Descriptor::Sampler));
    let absent = with_data.filter(|(slot, _)| !bound().any(|arg| (arg.set, arg.binding) == **slot));
    unused
        .chain(absent.map(|(&slot, _)| format!("the manifest lacks {}, so it is generated", label(slot))))
        .collect()
}

fn is_bound(argument: &Argument) -> bool {
    matches!(argument.kind, Kind::Buffer | Kind::Uniform)
}

/// Debug names would not do, since a pass can take them away.
pub(super) fn label((set, binding): Slot) -> String {
    if set == 0 { format!("binding {binding}") } else { format!("binding {set}.{binding}") }
}

pub(super) fn entry_point(interface: &Interface, name: Option<&str>) -> Result<(String, [usize; 3])> {
    let entries = &interface.entries;
    let only = entries.iter().next().filter(|_| entries.len() == 1);
    let found = name.map_or(only.or(entries.get_key_value("main")), |name| entries.get_key_value(name));
    found.map(|(name, local)| (name.clone(), *local)).ok_or_else(|| {
        let names = entries.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        match name {
            _ if entries.is_empty() => {
                Error::unsupported("it is not a compute shader with a known work-group size")
            }
            Some(name) => {
                Error::invalid_benchmark(format!("the shader has no entry point {name}, only {names}"))
            }
            None => {
                Error::unsupported(format!("kernel.name in a manifest must pick an entry point: {names}"))
            }
        }
    })
}

struct Supplier<'a> {
    plan: &'a mut Plan,
    interface: &'a Interface,
    grid: &'a Grid,
    slot: Slot,
}

impl Supplier<'_> {
    fn bind(&mut self, binding: &Binding, given: Option<&Argument>) -> Result<Bound> {
        let descriptor = binding.descriptor.ok_or_else(|| {
            Error::unsupported("only single buffers, samplers and plain images can be supplied")
        })?;
        let is_written = matches!(descriptor, Descriptor::Storage | Descriptor::StorageImage);
        let checked =
            |argument: Argument| Argument { is_checked: argument.is_checked && is_written, ..argument };
        let memory = match (binding.image, given) {
            _ if descriptor == Descriptor::Sampler => None,
            (Some(image), _) => {
                let (memory, scalar, count) = self.plan.image(image, &self.grid.global)?;
                let generate = || generate(self.plan, self.slot, &label(self.slot), scalar, count, Use::Data);
                let argument = given.cloned().map_or_else(generate, Ok)?;
                self.plan.fill_at(memory, 0..count * scalar.bytes(), checked(argument), OWNER)?;
                Some(memory)
            }
            (None, Some(argument)) => {
                let least = self.interface.layout(binding.ty, 0).map_or(0, |layout| end_of(&layout.numbers));
                let (name, len) = (&argument.name, argument.data.len());
                if len < least {
                    return refuse(format!("its block takes {least} bytes, and {name} has {len}"));
                }
                let memory = self.plan.buffer(len)?;
                self.plan.fill_at(memory, 0..len, checked(argument.clone()), OWNER)?;
                Some(memory)
            }
            (None, None) => {
                let threads = self.grid.global.iter().fold(1, |all: usize, &side| all.saturating_mul(side));
                let layout = self.interface.layout(binding.ty, threads.saturating_mul(ITEMS_PER_THREAD))?;
                let memory = self.plan.buffer(end_of(&layout.numbers))?;
                let purpose = if layout.is_open { Use::Data } else { Use::Parameter };
                let groups = by_type(&layout.numbers);
                let is_mixed = groups.len() > 1;
                for (scalar, places) in groups {
                    let kind =
                        if scalar.is_half { "half".into() } else { Type::from(scalar.element).to_string() };
                    let name =
                        if is_mixed { format!("{} {kind}", label(self.slot)) } else { label(self.slot) };
                    let count = places.iter().map(|place| place.len()).sum::<usize>() / scalar.bytes();
                    let argument = generate(self.plan, self.slot, &name, scalar, count, purpose)?;
                    self.plan.fill(memory, places, checked(argument), OWNER)?;
                }
                Some(memory)
            }
        };
        Ok(Bound { set: self.slot.0, binding: self.slot.1, descriptor, memory })
    }
}

/// A binding's data does not depend on which others there are.
fn generate(
    plan: &Plan,
    slot: Slot,
    name: &str,
    scalar: Scalar,
    count: usize,
    purpose: Use,
) -> Result<Argument> {
    plan.generate(name, scalar, count, purpose, slot.0 << 24 ^ slot.1 << 8 ^ scalar.element as u32)
}

/// The manifest's scalars, each aligned as in `std430`. Without any, generated ones.
fn push_constants(plan: &Plan, interface: &Interface, arguments: &[Argument]) -> Result<Vec<u8>> {
    let Some(block) = interface.push_constants else { return Ok(Vec::new()) };
    let layout = interface.layout(block, 0).map_err(|error| error.context("the push constants"))?;
    let (mut bytes, mut given) = (Vec::new(), Vec::new());
    for Argument { ty, data, .. } in arguments.iter().filter(|argument| argument.kind == Kind::Scalar) {
        bytes.resize(bytes.len().next_multiple_of(ty.bytes()), 0);
        let used = data.len() - (ty.stride() - ty.lanes) * ty.element.bytes();
        given.push((bytes.len()..bytes.len() + used, ty.element));
        bytes.extend_from_slice(&data[..used]);
    }
    let end = end_of(&layout.numbers);
    if end > usize::from(u16::MAX) {
        return Err(Error::unsupported(format!("the push constants take {end} bytes")));
    }
    let alike = |a: Element, b: Element| (a.is_float(), a.bytes()) == (b.is_float(), b.bytes());
    for &(offset, scalar) in &layout.numbers {
        if given.is_empty() {
            let number = generate(plan, (PUSHED_SET, offset as u32), "", scalar, 1, Use::Parameter)?;
            bytes.resize(end, 0);
            bytes[offset..][..scalar.bytes()].copy_from_slice(&number.data);
        } else if !given
            .iter()
            .any(|(place, element)| place.contains(&offset) && alike(*element, scalar.element))
        {
            let ty = Type::from(scalar.element);
            return refuse(format!(
                "the push constants have a {ty} at byte {offset}, and the manifest's scalars do not"
            ));
        }
    }
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    Ok(bytes)
}
