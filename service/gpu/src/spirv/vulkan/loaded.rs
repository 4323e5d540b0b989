//! A workload on the device: its memory, and a command buffer that restores it, dispatches, and reads it back.

use std::ops::Range;
use std::time::Instant;

use ash::vk;
use serde_bytes::ByteBuf;

use super::super::binary::words;
use super::device::Gpu;
use super::objects::{COLOUR, Objects, Resource, Staging, refusal};
use super::pipeline::Pipeline;
use super::protocol::{Descriptor, Failure, Reply, Requirements, Workload};
use crate::kernel::Outcome;

/// A copy to an image must start at a multiple of its texel's size.
const ALIGNMENT: usize = 16;

pub(super) struct Loaded {
    commands: vk::CommandBuffer,
    timestamps: Option<vk::QueryPool>,
    results: Staging,
    /// Where each memory is in `results`. Empty for one that is not fetched.
    fetched: Vec<Range<usize>>,
    objects: Objects,
}

/// Where each of these sizes lies in a staging buffer, and that buffer's size.
fn pack(sizes: impl Iterator<Item = usize>) -> (Vec<Range<usize>>, usize) {
    let mut end = 0_usize;
    let place = |size: usize| {
        let start = end;
        end = (start + size).next_multiple_of(ALIGNMENT);
        start..start + size
    };
    (sizes.map(place).collect(), end)
}

fn check_shaders(gpu: &Gpu, shaders: &[Vec<u32>], requirements: &Requirements) -> Reply<()> {
    let (Requirements { capabilities, shared_bytes }, most) =
        (requirements, gpu.limits.max_compute_shared_memory_size);
    if *shared_bytes > most.into() {
        let detail = format!("the size of the shared memory is {shared_bytes}, and the device allows {most}");
        return Err(refusal(detail));
    }
    let refuse = |what| Err(Failure::new(Outcome::BuildFailure, format!("{} lacks {what}", gpu.name)));
    if let Some(lacking) = gpu.lacks.iter().find(|&&lacking| capabilities.contains(&(lacking as u32))) {
        return refuse(format!("the capability {lacking:?}"));
    }
    match shaders.iter().filter_map(|code| code.get(1)).find(|&&version| version > gpu.spirv_version) {
        Some(version) => refuse(format!("SPIR-V {}.{}", version >> 16, version >> 8 & 0xff)),
        None => Ok(()),
    }
}

impl Loaded {
    pub fn new(
        gpu: &'static Gpu,
        workload: &Workload,
        shaders: &[ByteBuf],
        requirements: &Requirements,
    ) -> Reply<Self> {
        let shaders: Vec<Vec<u32>> = shaders.iter().map(|code| words(code).collect()).collect();
        check_shaders(gpu, &shaders, requirements)?;
        let (device, mut objects) = (&gpu.device, Objects::new(gpu));

        let mut usages = vec![vk::ImageUsageFlags::empty(); workload.memory.len()];
        for bound in workload.dispatches.iter().flat_map(|dispatch| &dispatch.bindings) {
            let is_storage = bound.descriptor == Descriptor::StorageImage;
            let usage = if is_storage { vk::ImageUsageFlags::STORAGE } else { vk::ImageUsageFlags::SAMPLED };
            bound.memory.iter().for_each(|&at| usages[at] |= usage);
        }
        let resources =
            workload.memory.iter().zip(usages).map(|(memory, usage)| objects.resource(memory, usage));
        let resources = resources.collect::<Reply<Vec<_>>>()?;
        let pipelines = workload
            .dispatches
            .iter()
            .map(|one| Pipeline::new(&mut objects, workload, one, &shaders[one.shader], &resources));
        let pipelines = pipelines.collect::<Reply<Vec<_>>>()?;

        let (sent, len) = pack(workload.memory.iter().map(|memory| memory.bytes));
        let mut inputs = objects.staging(len)?;
        for (memory, place) in workload.memory.iter().zip(&sent) {
            // SAFETY: the mapping is live, and the device has not been given it yet.
            unsafe {
                inputs.bytes.as_mut()[place.clone()][..memory.data.len()].copy_from_slice(&memory.data)
            };
        }
        let (fetched, len) =
            pack(workload.memory.iter().map(|memory| if memory.is_fetched { memory.bytes } else { 0 }));
        let results = objects.staging(len)?;

        let two = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2);
        // SAFETY: the queue family is the device's own, and has timestamps if they are asked for.
        let (commands, timestamps) = unsafe {
            let pool = device.create_command_pool(
                &vk::CommandPoolCreateInfo::default().queue_family_index(gpu.family),
                None,
            )?;
            objects.own(pool, ash::Device::destroy_command_pool);
            let one = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let timestamps =
                (gpu.timestamp_bits > 0).then(|| device.create_query_pool(&two, None)).transpose()?;
            let timestamps = timestamps.map(|pool| objects.own(pool, ash::Device::destroy_query_pool));
            (device.allocate_command_buffers(&one)?[0], timestamps)
        };
        let recorder = Recorder::begin(device, commands, timestamps)?;
        resources.iter().zip(sent).for_each(|(&resource, place)| recorder.upload(&inputs, place, resource));
        recorder.stamp(0);
        for (dispatch, pipeline) in workload.dispatches.iter().zip(&pipelines) {
            recorder.dispatch(pipeline, &dispatch.push_constants, dispatch.groups);
        }
        recorder.stamp(1);
        let wanted = resources.iter().zip(&fetched).filter(|(_, place)| !place.is_empty());
        wanted.for_each(|(&resource, place)| recorder.download(resource, &results, place.clone()));
        recorder.end()?;
        Ok(Self { commands, timestamps, results, fetched, objects })
    }

    /// The seconds of the dispatches by the device's clock, or where it has none, of the copies too by ours.
    pub fn run(&self) -> Reply<f64> {
        let Gpu { device, queue, limits, timestamp_bits, .. } = self.objects.gpu;
        let (started, mut ticks) = (Instant::now(), [0u64; 2]);
        // SAFETY: the commands are recorded, all that they use is live, and no earlier run is under way.
        unsafe {
            device.queue_submit(
                *queue,
                &[vk::SubmitInfo::default().command_buffers(&[self.commands])],
                vk::Fence::null(),
            )?;
            device.queue_wait_idle(*queue)?;
            let Some(pool) = self.timestamps else { return Ok(started.elapsed().as_secs_f64()) };
            device.get_query_pool_results(
                pool,
                0,
                &mut ticks,
                vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT,
            )?;
        }
        let elapsed = ticks[1].wrapping_sub(ticks[0]) & u64::MAX >> (64 - timestamp_bits.min(&64));
        Ok(elapsed as f64 * f64::from(limits.timestamp_period) / 1e9)
    }

    pub fn fetch(&self) -> Vec<ByteBuf> {
        // SAFETY: the mapping lives as long as `self.objects`, and no run is under way.
        let results = unsafe { self.results.bytes.as_ref() };
        self.fetched.iter().map(|place| results[place.clone()].to_vec().into()).collect()
    }
}

/// A command buffer that is being recorded. What it is given must be the same device's, and outlive it.
#[derive(Clone, Copy)]
struct Recorder<'a> {
    device: &'a ash::Device,
    commands: vk::CommandBuffer,
    timestamps: Option<vk::QueryPool>,
}

const ALL: vk::PipelineStageFlags = vk::PipelineStageFlags::ALL_COMMANDS;
const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;

fn texels(place: &Range<usize>, extent: vk::Extent3D) -> [vk::BufferImageCopy; 1] {
    let layer = vk::ImageSubresourceLayers::default().aspect_mask(COLOUR.aspect_mask).layer_count(1);
    [vk::BufferImageCopy::default()
        .buffer_offset(place.start as u64)
        .image_subresource(layer)
        .image_extent(extent)]
}

impl<'a> Recorder<'a> {
    fn begin(
        device: &'a ash::Device,
        commands: vk::CommandBuffer,
        timestamps: Option<vk::QueryPool>,
    ) -> Reply<Self> {
        // SAFETY: the command buffer is new, and the pool has two queries.
        unsafe {
            device.begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default())?;
            timestamps.into_iter().for_each(|pool| device.cmd_reset_query_pool(commands, pool, 0, 2));
        }
        Ok(Self { device, commands, timestamps })
    }

    /// Makes all that follows, on the device and the host, see all that came before.
    fn barrier(&self, images: &[vk::ImageMemoryBarrier<'_>]) {
        use vk::AccessFlags as Access;
        let memory = vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE);
        let memory = [memory.dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ)];
        let (after, flags) = (ALL | vk::PipelineStageFlags::HOST, vk::DependencyFlags::empty());
        // SAFETY: the buffer is being recorded.
        unsafe { self.device.cmd_pipeline_barrier(self.commands, ALL, after, flags, &memory, &[], images) };
    }

    fn upload(&self, from: &Staging, place: Range<usize>, to: Resource) {
        match to {
            Resource::Buffer(buffer) => {
                let region = vk::BufferCopy {
                    src_offset: place.start as u64,
                    dst_offset: 0,
                    size: place.len() as u64,
                };
                // SAFETY: the place is within the staging buffer, and as large as the other.
                unsafe { self.device.cmd_copy_buffer(self.commands, from.buffer, buffer, &[region]) };
            }
            Resource::Image { image, extent, .. } => {
                let fresh = vk::ImageMemoryBarrier::default()
                    .image(image)
                    .subresource_range(COLOUR)
                    .new_layout(GENERAL);
                self.barrier(&[fresh.dst_access_mask(vk::AccessFlags::TRANSFER_WRITE)]);
                let region = texels(&place, extent);
                // SAFETY: the place is within the staging buffer, and as large as the image.
                unsafe {
                    self.device.cmd_copy_buffer_to_image(self.commands, from.buffer, image, GENERAL, &region)
                };
            }
        }
    }

    fn download(&self, from: Resource, to: &Staging, place: Range<usize>) {
        let region =
            vk::BufferCopy { src_offset: 0, dst_offset: place.start as u64, size: place.len() as u64 };
        // SAFETY: the place is within the staging buffer, and as large as the resource.
        unsafe {
            match from {
                Resource::Buffer(buffer) => {
                    self.device.cmd_copy_buffer(self.commands, buffer, to.buffer, &[region])
                }
                Resource::Image { image, extent, .. } => {
                    self.device.cmd_copy_image_to_buffer(
                        self.commands,
                        image,
                        GENERAL,
                        to.buffer,
                        &texels(&place, extent),
                    );
                }
            }
        }
    }

    /// Notes the time at which all that came before has ended.
    fn stamp(&self, query: u32) {
        self.barrier(&[]);
        if let Some(pool) = self.timestamps {
            // SAFETY: the query was reset when the recording began.
            unsafe {
                self.device.cmd_write_timestamp(
                    self.commands,
                    vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                    pool,
                    query,
                )
            };
        }
    }

    fn dispatch(
        &self,
        Pipeline { pipeline, layout, sets }: &Pipeline,
        constants: &[u8],
        [x, y, z]: [u32; 3],
    ) {
        let (Self { device, commands, .. }, compute) = (*self, vk::PipelineBindPoint::COMPUTE);
        self.barrier(&[]);
        // SAFETY: the layout was made for these sets and constants, and the grid was checked with it.
        unsafe {
            device.cmd_bind_pipeline(commands, compute, *pipeline);
            if !sets.is_empty() {
                device.cmd_bind_descriptor_sets(commands, compute, *layout, 0, sets, &[]);
            }
            if !constants.is_empty() {
                device.cmd_push_constants(commands, *layout, vk::ShaderStageFlags::COMPUTE, 0, constants);
            }
            device.cmd_dispatch(commands, x, y, z);
        }
    }

    fn end(self) -> Reply<()> {
        self.barrier(&[]);
        // SAFETY: the buffer is being recorded.
        Ok(unsafe { self.device.end_command_buffer(self.commands) }?)
    }
}
