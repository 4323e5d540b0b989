//! The plan for a module. Each kernel and each graph runs on data of its own, fields included, so that none can
//! hide what another wrote.

use std::collections::{BTreeMap, BTreeSet};

use optgym_proto::{Error, Result, position_by_name};

use super::super::binary::Shader;
use super::super::launch::entry_point;
use super::super::plan::{Plan, Use, by_type, end_of};
use super::super::reflect::{Image, Interface, Scalar};
use super::super::vulkan::{Bound, Descriptor, Dispatch};
use super::Module;
use super::metadata::{BufferKind, Kernel, Task};
use super::signature::{self, Array, Passing, Signature, product};
use crate::kernel::{Argument, Element, Launch, Type};

/// The size that Taichi's runtime gives the buffer in which a kernel's tasks share values.
const TEMPORARY_BYTES: usize = 1 << 20;
const MAX_DISPATCHES: usize = 10_000;

/// A kernel on its own, or a graph: its kernels, each with the names of its arguments unless they are its own.
struct Entry<'a> {
    name: &'a str,
    calls: Vec<(&'a Kernel, Option<Vec<&'a str>>)>,
}

/// What is passed for an argument.
#[derive(Clone)]
enum Passed {
    Value(Vec<u8>),
    Array { memory: usize, shape: Vec<usize> },
}

struct Builder<'a> {
    plan: Plan,
    module: &'a Module,
    /// Each task's position among the shaders, and what its shader asks for.
    shaders: BTreeMap<&'a str, (usize, Interface)>,
    given: Option<&'a Launch>,
    /// The names in the manifest that have been of use.
    used: BTreeSet<&'a str>,
    temporaries: usize,
}

pub(in super::super) fn plan(
    mut plan: Plan,
    module: &Module,
    shaders: &[Shader],
    given: Option<&Launch>,
) -> Result<Plan> {
    let interfaces = module.tasks().into_iter().zip(shaders.iter().map(Interface::of).enumerate());
    let temporaries = plan.buffer(TEMPORARY_BYTES)?;
    let mut builder =
        Builder { plan, module, shaders: interfaces.collect(), given, used: BTreeSet::new(), temporaries };
    let mut entries = entries(module);
    if let Some(name) = given.and_then(|launch| launch.name.as_deref()) {
        let at = position_by_name("kernel or graph", name, entries.iter().map(|entry| entry.name));
        entries = vec![entries.swap_remove(at.map_err(|error| Error::invalid_benchmark(error.message()))?)];
    }
    for entry in &entries {
        builder.add(entry).map_err(|error| error.context(entry.name))?;
    }
    let mut names = given.iter().flat_map(|launch| &launch.arguments).map(|argument| &argument.name);
    match names.find(|name| !builder.used.contains(name.as_str())) {
        Some(name) => Err(Error::invalid_benchmark(format!(
            "the manifest's {name} is no argument or field that is run"
        ))),
        None => Ok(builder.plan),
    }
}

/// A kernel that belongs to a graph runs only there.
fn entries(module: &Module) -> Vec<Entry<'_>> {
    let kernels: BTreeMap<_, _> =
        module.metadata.kernels.iter().map(|kernel| (&kernel.name, kernel)).collect();
    let graphs = module.graphs.0.iter().map(|graph| {
        let calls = graph.value.dispatches.iter().map(|dispatch| {
            let names = dispatch.symbolic_args.iter().map(|symbol| symbol.name.as_str());
            (kernels[&dispatch.kernel_name], Some(names.collect()))
        });
        Entry { name: &graph.key, calls: calls.collect() }
    });
    let graphs: Vec<_> = graphs.collect();
    let in_graphs: BTreeSet<_> =
        graphs.iter().flat_map(|graph| &graph.calls).map(|(kernel, _)| &kernel.name).collect();
    let alone = module.metadata.kernels.iter().filter(|kernel| !in_graphs.contains(&kernel.name));
    let alone: Vec<_> =
        alone.map(|kernel| Entry { name: &kernel.name, calls: vec![(kernel, None)] }).collect();
    alone.into_iter().chain(graphs).collect()
}

fn salt(name: &str) -> u32 {
    name.bytes().fold(0, |hash: u32, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
}

impl<'a> Builder<'a> {
    fn add(&mut self, entry: &Entry<'a>) -> Result<()> {
        self.plan.owners.push(entry.name.into());
        let mut calls = Vec::new();
        for (kernel, symbols) in &entry.calls {
            let signature = Signature::of(kernel)?;
            let own = || signature.parameters.iter().map(|parameter| parameter.name.clone()).collect();
            let names: Vec<String> =
                symbols.as_ref().map_or_else(own, |names| names.iter().map(|&n| n.into()).collect());
            if names.len() != signature.parameters.len() {
                return Err(Error::invalid_benchmark(format!(
                    "{} is given {} arguments",
                    kernel.name,
                    names.len()
                )));
            }
            calls.push((*kernel, signature, names));
        }
        // A texture's format shows only in a shader that writes it, which need not be the first to use it.
        let mut images: BTreeMap<&str, Image> = BTreeMap::new();
        for (kernel, _, names) in &calls {
            for (task, bind) in
                kernel.tasks.iter().flat_map(|task| task.texture_binds.iter().map(move |b| (task, b)))
            {
                let image =
                    self.shaders[&*task.name].1.bindings.get(&(0, bind.binding)).and_then(|b| b.image);
                if let Some((name, image)) = bind.arg_id.position().and_then(|at| names.get(at)).zip(image) {
                    let known = images.entry(name).or_insert(image);
                    known.format = known.format.max(image.format);
                }
            }
        }

        let (mut passed, mut root) = (BTreeMap::new(), None);
        for (kernel, signature, names) in &calls {
            let (arguments, mut values) = (self.plan.buffer(signature.bytes)?, Vec::new());
            for (name, parameter) in names.iter().zip(&signature.parameters) {
                if !passed.contains_key(name) {
                    passed
                        .insert(name, self.pass(entry.name, name, &parameter.passing, images.get(&**name))?);
                }
                self.write(arguments, name, &parameter.passing, &passed[name])?;
                values.push(passed[name].clone());
            }
            let returns = self.returns(entry.name, &signature.returns)?;
            let mut binds = kernel.tasks.iter().flat_map(|task| &task.buffer_binds);
            if root.is_none() && binds.any(|bind| bind.buffer.kind == BufferKind::ROOT) {
                root = Some(self.root(entry.name)?);
            }
            let common = [
                (BufferKind::ROOT, root),
                (BufferKind::TEMPORARIES, Some(self.temporaries)),
                (BufferKind::ARGUMENTS, Some(arguments)),
                (BufferKind::RETURNS, Some(returns)),
            ];
            for task in &kernel.tasks {
                self.dispatch(task, &common, &values).map_err(|error| error.context(&task.name))?;
            }
        }
        Ok(())
    }

    /// What the manifest calls `OWNER.NAME`, or else `NAME`.
    fn given(&mut self, owner: &str, name: &str, scalar: Scalar) -> Result<Option<Argument>> {
        let (full, all) = (format!("{owner}.{name}"), self.given.map_or(&[][..], |launch| &launch.arguments));
        let Some(found) = [&*full, name].into_iter().find_map(|name| all.iter().find(|one| one.name == name))
        else {
            return Ok(None);
        };
        self.used.insert(&found.name);
        let (wanted, stated) = (Type::from(scalar.element), found.ty);
        if stated != wanted {
            return Err(Error::invalid_benchmark(format!(
                "{name} holds {wanted}, and the manifest says {stated}"
            )));
        }
        Ok(Some(Argument { name: full, ..found.clone() }))
    }

    fn data(
        &mut self,
        owner: &str,
        name: &str,
        scalar: Scalar,
        count: usize,
        purpose: Use,
    ) -> Result<Argument> {
        let generate =
            |plan: &Plan| plan.generate(&format!("{owner}.{name}"), scalar, count, purpose, salt(name));
        self.given(owner, name, scalar)?.map_or_else(|| generate(&self.plan), Ok)
    }

    fn pass(&mut self, owner: &str, name: &str, passing: &Passing, image: Option<&Image>) -> Result<Passed> {
        let array = match passing {
            Passing::Array(array) => array,
            Passing::Value(numbers) => {
                let mut bytes = Vec::new();
                for run in numbers.chunk_by(|a, b| a.1 == b.1) {
                    bytes.extend(self.data(owner, name, run[0].1, run.len(), Use::Parameter)?.data);
                }
                return Ok(Passed::Value(bytes));
            }
        };
        let (memory, scalar, count, shape) = match image {
            Some(&image) => {
                let shape = self.shape(Some(image.rank), None);
                let (memory, scalar, count) = self.plan.image(image, &shape)?;
                (memory, scalar, count, shape)
            }
            None => {
                let Array { scalar, lanes, rank, .. } = *array;
                let item = scalar.bytes().saturating_mul(lanes);
                let items = self.given(owner, name, scalar)?.map(|argument| argument.data.len() / item);
                let shape = self.shape(rank, items);
                let count = product(&shape).saturating_mul(lanes);
                (self.plan.buffer(count.saturating_mul(scalar.bytes()))?, scalar, count, shape)
            }
        };
        let argument = self.data(owner, name, scalar, count, Use::Data)?;
        self.plan.fill_at(memory, 0..count * scalar.bytes(), argument, owner)?;
        Ok(Passed::Array { memory, shape })
    }

    /// The start of the manifest's grid. An array with one side is as long as the `items` that it is given.
    fn shape(&self, rank: Option<usize>, items: Option<usize>) -> Vec<usize> {
        let Some(Launch { grid, .. }) = self.given else {
            let rank = rank.unwrap_or(2);
            return vec![[1024, 1024, 32, 12].get(rank).copied().unwrap_or(3); rank];
        };
        let fits = items.is_none_or(|items| items == product(&grid.global));
        match (rank, items) {
            (Some(1), Some(items)) => vec![items.max(1)],
            (None, Some(items)) if !fits => vec![items.max(1)],
            _ => grid.global.iter().copied().chain(std::iter::repeat(1)).take(rank.unwrap_or(3)).collect(),
        }
    }

    /// Puts a value, or an array's sizes, in the buffer of arguments.
    fn write(&mut self, memory: usize, name: &str, passing: &Passing, passed: &Passed) -> Result<()> {
        let (numbers, data) = match (passing, passed) {
            (Passing::Value(numbers), Passed::Value(bytes)) => (numbers.clone(), bytes.clone()),
            (Passing::Array(array), Passed::Array { shape, .. }) => {
                let sizes = shape.iter().copied().chain(std::iter::repeat(1)).take(array.sizes.len());
                let numbers = array.sizes.iter().map(|&offset| (offset, Element::I32.into())).collect();
                (numbers, sizes.flat_map(|size| (size as u32).to_le_bytes()).collect())
            }
            _ => return Err(Error::invalid_benchmark(format!("{name} is both an array and a scalar"))),
        };
        let places: Vec<_> =
            numbers.iter().map(|&(at, scalar)| at..at.saturating_add(scalar.bytes())).collect();
        self.plan.put(memory, name, &places, &data)
    }

    fn returns(&mut self, owner: &str, numbers: &[(usize, Scalar)]) -> Result<usize> {
        let memory = self.plan.buffer(end_of(numbers))?;
        for (at, (scalar, places)) in by_type(numbers).into_iter().enumerate() {
            let name = if at == 0 { "return".to_owned() } else { format!("return{at}") };
            let count = places.iter().map(|place| place.len()).sum::<usize>() / scalar.bytes();
            let argument = self.data(owner, &name, scalar, count, Use::Data)?;
            self.plan.fill(memory, places, argument, owner)?;
        }
        Ok(memory)
    }

    /// What no declared field covers starts as zeros, and is compared as words.
    fn root(&mut self, owner: &str) -> Result<usize> {
        let metadata = &self.module.metadata;
        let (memory, mut end) = (self.plan.buffer(metadata.root_buffer_size)?, 0);
        let (mut fields, mut gaps) = (Vec::from_iter(&metadata.fields), Vec::new());
        fields.sort_by_key(|field| field.mem_offset_in_parent);
        for field in fields {
            let (scalar, start) = (signature::scalar(field.dtype)?, field.mem_offset_in_parent);
            let count = product(&field.shape).saturating_mul(product(&field.element_shape));
            let place = start..start.saturating_add(count.saturating_mul(scalar.bytes()));
            // Fields that were placed together are not where their offsets say.
            if start < end || place.end > metadata.root_buffer_size || place.is_empty() {
                continue;
            }
            gaps.push(std::mem::replace(&mut end, place.end)..start);
            let argument = self.data(owner, &field.field_name, scalar, count, Use::Data)?;
            self.plan.fill_at(memory, place, argument, owner)?;
        }
        gaps.push(end..metadata.root_buffer_size);
        let len: usize = gaps.iter().map(|gap| gap.len()).sum();
        if len > 0 {
            let element = if len.is_multiple_of(4) { Element::U32 } else { Element::U8 };
            let like = self.plan.generate(&format!("{owner}.root"), element.into(), 1, Use::Data, 0)?;
            self.plan.fill(memory, gaps, Argument { data: vec![0; len].into(), ..like }, owner)?;
        }
        Ok(memory)
    }

    fn dispatch(
        &mut self,
        task: &Task,
        common: &[(BufferKind, Option<usize>)],
        values: &[Passed],
    ) -> Result<()> {
        let (shader, interface) = &self.shaders[&*task.name];
        if interface.capabilities.contains(&(spirv::Capability::PhysicalStorageBufferAddresses as u32)) {
            return Err(Error::unsupported("it takes its arrays by address"));
        } else if self.plan.workload.dispatches.len() == MAX_DISPATCHES {
            return Err(Error::unsupported(format!("the module has over {MAX_DISPATCHES} dispatches")));
        }
        let array = |at: Option<usize>| match values.get(at?)? {
            Passed::Array { memory, .. } => Some(*memory),
            Passed::Value(_) => None,
        };
        let buffers = task.buffer_binds.iter().map(|bind| match &bind.buffer {
            buffer if buffer.kind == BufferKind::NDARRAY => (bind.binding, array(buffer.root_id.position())),
            buffer if buffer.kind == BufferKind::ROOT && buffer.root_id.position() != Some(0) => {
                (bind.binding, None)
            }
            buffer => {
                (bind.binding, common.iter().find(|(kind, _)| *kind == buffer.kind).and_then(|(_, at)| *at))
            }
        });
        let textures = task.texture_binds.iter().map(|bind| (bind.binding, array(bind.arg_id.position())));
        let supplied: BTreeMap<_, _> = buffers.chain(textures).collect();

        let mut bindings = Vec::new();
        for (&(set, binding), wanted) in &interface.bindings {
            let memory = supplied.get(&binding).copied().flatten().filter(|&at| {
                let rank = self.plan.workload.memory[at].image.map(|texels| texels.rank);
                set == 0 && rank == wanted.image.map(|image| image.rank)
            });
            let (Some(descriptor), Some(_)) =
                (wanted.descriptor.filter(|&one| one != Descriptor::Sampler), memory)
            else {
                return Err(Error::unsupported(format!(
                    "there is nothing that optgym can supply for binding {binding}"
                )));
            };
            bindings.push(Bound { set, binding, descriptor, memory });
        }
        let (entry, local) = entry_point(interface, None)?;
        let groups = [task.threads.div_ceil(task.threads_per_group.max(1)), 1, 1];
        let push_constants = Default::default();
        self.plan.workload.dispatches.push(Dispatch {
            shader: *shader,
            entry,
            bindings,
            push_constants,
            local,
            groups,
        });
        Ok(())
    }
}
