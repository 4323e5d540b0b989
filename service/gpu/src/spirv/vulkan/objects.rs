//! Vulkan objects that are destroyed together, and the buffers and images among them.

use ash::vk;

use super::device::Gpu;
use super::protocol::{Failure, Memory, Reply, Texels};
use crate::kernel::Outcome;

pub(super) const COLOUR: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

type Destroy<T> = unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>);

/// Destroys its objects, the last first. Every run is waited for, so the device is not using them then.
pub(super) struct Objects {
    pub gpu: &'static Gpu,
    undo: Vec<Box<dyn FnOnce()>>,
}

/// One memory of a workload, on the device.
#[derive(Clone, Copy)]
pub(super) enum Resource {
    Buffer(vk::Buffer),
    Image { image: vk::Image, view: vk::ImageView, extent: vk::Extent3D, filter: vk::Filter },
}

/// A buffer that the host can read and write, for as long as its [`Objects`] live.
pub(super) struct Staging {
    pub buffer: vk::Buffer,
    pub bytes: std::ptr::NonNull<[u8]>,
}

pub(super) fn refusal(detail: impl Into<String>) -> Failure {
    Failure::new(Outcome::LaunchFailure, detail)
}

impl From<vk::Result> for Failure {
    fn from(error: vk::Result) -> Self {
        let is_fault = error == vk::Result::ERROR_DEVICE_LOST;
        Self::new(if is_fault { Outcome::Crash } else { Outcome::LaunchFailure }, error.to_string())
    }
}

impl Objects {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, undo: Vec::new() }
    }

    /// Takes over an object that the device has just made.
    pub fn own<T: Copy + 'static>(&mut self, object: T, destroy: Destroy<T>) -> T {
        let device = &self.gpu.device;
        // SAFETY: the object is this device's, and whatever was made from it is destroyed before it.
        self.undo.push(Box::new(move || unsafe { destroy(device, object, None) }));
        object
    }

    /// Memory with the first of the `choices` of properties that the device has.
    fn allocate(
        &mut self,
        needs: vk::MemoryRequirements,
        choices: &[vk::MemoryPropertyFlags],
    ) -> Reply<vk::DeviceMemory> {
        let Gpu { device, memory, .. } = self.gpu;
        let kinds = || {
            (0..).zip(memory.memory_types_as_slice()).filter(|(at, _)| needs.memory_type_bits >> at & 1 == 1)
        };
        let kind =
            choices.iter().find_map(|&flags| kinds().find(|(_, kind)| kind.property_flags.contains(flags)));
        let (kind, _) = kind.ok_or_else(|| refusal("the device has no suitable memory"))?;
        let description =
            vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
        // SAFETY: the size and the type are those that the device asked for.
        Ok(self.own(unsafe { device.allocate_memory(&description, None) }?, ash::Device::free_memory))
    }

    fn buffer(
        &mut self,
        bytes: usize,
        choices: &[vk::MemoryPropertyFlags],
    ) -> Reply<(vk::Buffer, vk::DeviceMemory)> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let (device, description) =
            (&self.gpu.device, vk::BufferCreateInfo::default().size(bytes.max(1) as u64).usage(usage));
        // SAFETY: the size is not 0, and the memory is allocated for this buffer.
        unsafe {
            let buffer = self.own(device.create_buffer(&description, None)?, ash::Device::destroy_buffer);
            let memory = self.allocate(device.get_buffer_memory_requirements(buffer), choices)?;
            device.bind_buffer_memory(buffer, memory, 0)?;
            Ok((buffer, memory))
        }
    }

    /// It starts as zeros.
    pub fn staging(&mut self, len: usize) -> Reply<Staging> {
        use vk::MemoryPropertyFlags as Flags;
        let shared = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let (buffer, memory) = self.buffer(len, &[shared | Flags::HOST_CACHED, shared])?;
        // SAFETY: the memory is visible to the host, and has at least `len` bytes.
        let start = unsafe {
            let start = self.gpu.device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?;
            let start =
                std::ptr::NonNull::new(start.cast::<u8>()).ok_or(vk::Result::ERROR_MEMORY_MAP_FAILED)?;
            start.write_bytes(0, len);
            start
        };
        Ok(Staging { buffer, bytes: std::ptr::NonNull::slice_from_raw_parts(start, len) })
    }

    /// `usage` is how the shaders use it, if it is an image.
    pub fn resource(&mut self, memory: &Memory, usage: vk::ImageUsageFlags) -> Reply<Resource> {
        let choices = [vk::MemoryPropertyFlags::DEVICE_LOCAL, vk::MemoryPropertyFlags::empty()];
        let Some(Texels { rank, extent: [width, height, depth], format }) = memory.image else {
            return Ok(Resource::Buffer(self.buffer(memory.bytes, &choices)?.0));
        };
        use vk::{FormatFeatureFlags as Can, ImageUsageFlags as Usage};
        let (Gpu { device, limits, .. }, format) = (self.gpu, vk::Format::from_raw(format));
        let can = self.gpu.format_features(format);
        let needs = [(Usage::STORAGE, Can::STORAGE_IMAGE), (Usage::SAMPLED, Can::SAMPLED_IMAGE)];
        let most =
            [limits.max_image_dimension1_d, limits.max_image_dimension2_d, limits.max_image_dimension3_d];
        if needs.iter().any(|&(used, needed)| usage.contains(used) && !can.contains(needed)) {
            return Err(refusal(format!(
                "the device has no such images of the VkFormat {}",
                format.as_raw()
            )));
        } else if width.max(height).max(depth) > most[rank - 1] {
            return Err(refusal(format!(
                "the device's images have at most {} texels a side",
                most[rank - 1]
            )));
        }
        let extent = vk::Extent3D { width, height, depth };
        let description = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::from_raw(rank as i32 - 1))
            .format(format)
            .extent(extent)
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(usage | Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
        let whole = vk::ImageViewCreateInfo::default().format(format).subresource_range(COLOUR);
        let whole = whole.view_type(vk::ImageViewType::from_raw(rank as i32 - 1));
        let filter = if can.contains(Can::SAMPLED_IMAGE_FILTER_LINEAR) {
            vk::Filter::LINEAR
        } else {
            vk::Filter::NEAREST
        };
        // SAFETY: the format and the size were checked above, and the memory is allocated for this image.
        unsafe {
            let image = self.own(device.create_image(&description, None)?, ash::Device::destroy_image);
            let memory = self.allocate(device.get_image_memory_requirements(image), &choices)?;
            device.bind_image_memory(image, memory, 0)?;
            let view = device.create_image_view(&whole.image(image), None)?;
            Ok(Resource::Image {
                image,
                view: self.own(view, ash::Device::destroy_image_view),
                extent,
                filter,
            })
        }
    }

    pub fn sampler(&mut self, filter: vk::Filter) -> Reply<vk::Sampler> {
        let description = vk::SamplerCreateInfo::default().mag_filter(filter).min_filter(filter);
        // SAFETY: the other fields are valid at their defaults.
        Ok(self.own(
            unsafe { self.gpu.device.create_sampler(&description, None) }?,
            ash::Device::destroy_sampler,
        ))
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        self.undo.drain(..).rev().for_each(|destroy| destroy());
    }
}
