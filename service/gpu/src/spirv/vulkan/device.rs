//! Loading Vulkan, choosing a device, and finding out what it can do.

use std::ffi::CStr;

use ash::vk;
use optgym_proto::{Error, ErrorKind, Result};
use spirv::Capability;

const LOADER: &str = "libvulkan.so.1";
const HOW_TO_GET: &str = "install your GPU's Vulkan driver, or one for the CPU. On Debian or Ubuntu: \
    `sudo apt-get install libvulkan1 mesa-vulkan-drivers`";

/// An open device. It is never closed, since the process ends with its use.
pub(super) struct Gpu {
    pub name: String,
    pub device: ash::Device,
    pub queue: vk::Queue,
    pub family: u32,
    pub limits: vk::PhysicalDeviceLimits,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    /// How many bits of a timestamp count. 0 if it has none.
    pub timestamp_bits: u32,
    /// The newest SPIR-V that it takes.
    pub spirv_version: u32,
    /// Optional capabilities that it lacks.
    pub lacks: Vec<Capability>,
    instance: ash::Instance,
    physical: vk::PhysicalDevice,
}

fn missing(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::ToolMissing, format!("there is no Vulkan device: {why}; {HOW_TO_GET}"))
}

fn instance() -> Result<ash::Instance> {
    let unloadable = |_| missing(format!("{LOADER} cannot be loaded"));
    // SAFETY: this is Vulkan's loader, whose one entry point has this type. It is leaked, so it stays loaded.
    let entry = unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(LOADER).map_err(unloadable)?));
        let get_instance_proc_addr = *library.get(b"vkGetInstanceProcAddr\0").map_err(unloadable)?;
        ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr })
    };
    let application =
        vk::ApplicationInfo::default().application_name(c"optgym").api_version(vk::API_VERSION_1_3);
    // SAFETY: the description is whole, and outlives the call.
    unsafe { entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None) }
        .map_err(|error| missing(format!("no driver starts ({error})")))
}

/// The device that `wanted` names, by its number or part of its name. By default a real GPU comes first.
fn choose(instance: &ash::Instance, wanted: Option<&str>) -> Result<(vk::PhysicalDevice, String)> {
    // SAFETY: the instance is live, and the devices are its own.
    let mut all: Vec<_> = unsafe {
        let devices = instance.enumerate_physical_devices().map_err(missing)?.into_iter();
        devices.map(|device| (device, instance.get_physical_device_properties(device))).collect()
    };
    all.retain(|(_, properties)| properties.api_version >= vk::API_VERSION_1_1);
    if all.is_empty() {
        return Err(missing("no driver offers Vulkan 1.1"));
    }
    use vk::PhysicalDeviceType as Type;
    let order = [Type::DISCRETE_GPU, Type::INTEGRATED_GPU, Type::VIRTUAL_GPU, Type::OTHER, Type::CPU];
    all.sort_by_key(|(_, properties)| order.iter().position(|&kind| kind == properties.device_type));
    let name = |of: &vk::PhysicalDeviceProperties| {
        of.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned()
    };
    let names: Vec<String> = all.iter().map(|(_, properties)| name(properties)).collect();

    let wanted = wanted.unwrap_or("0").trim();
    let by_name = || names.iter().position(|name| name.to_lowercase().contains(&wanted.to_lowercase()));
    let is_number = |at: &usize| *at < 16;
    let at = wanted.parse().ok().filter(is_number).or_else(by_name).filter(|&at| at < all.len()).ok_or_else(
        || {
            let listed: Vec<_> = names.iter().enumerate().map(|(at, name)| format!("{at}: {name}")).collect();
            Error::invalid(format!("unknown Vulkan device {wanted:?}; the devices are {}", listed.join(", ")))
        },
    )?;
    Ok((all[at].0, names[at].clone()))
}

impl Gpu {
    /// Turns on every feature that the device has. One of them keeps each access within its buffer.
    pub fn open(wanted: Option<&str>) -> Result<Self> {
        let instance = instance()?;
        let (physical, name) = choose(&instance, wanted)?;
        let failed = |error| Error::unsupported(format!("{name} cannot be opened: {error}"));
        // SAFETY: the device is the instance's own.
        let (properties, memory, families, offered) = unsafe {
            (
                instance.get_physical_device_properties(physical),
                instance.get_physical_device_memory_properties(physical),
                instance.get_physical_device_queue_family_properties(physical),
                instance.enumerate_device_extension_properties(physical).map_err(failed)?,
            )
        };
        let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let family =
            family.ok_or_else(|| Error::unsupported(format!("{name} cannot run compute shaders")))?;
        let minor = vk::api_version_minor(properties.api_version).min(3);

        let mut v11 = vk::PhysicalDeviceVulkan11Features::default();
        let mut v12 = vk::PhysicalDeviceVulkan12Features::default();
        let mut v13 = vk::PhysicalDeviceVulkan13Features::default();
        let mut atomics = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default();
        let mut more_atomics = vk::PhysicalDeviceShaderAtomicFloat2FeaturesEXT::default();
        let (mut features, mut extensions) = (vk::PhysicalDeviceFeatures2::default(), Vec::new());
        let mut enable = |extension: &'static CStr| {
            let is_offered = offered.iter().any(|one| one.extension_name_as_c_str() == Ok(extension));
            extensions.extend(is_offered.then_some(extension.as_ptr()));
            is_offered
        };
        if minor >= 2 {
            features = features.push_next(&mut v11).push_next(&mut v12);
        }
        if minor >= 3 {
            features = features.push_next(&mut v13);
        }
        if enable(ash::ext::shader_atomic_float::NAME) {
            features = features.push_next(&mut atomics);
        }
        if enable(ash::ext::shader_atomic_float2::NAME) {
            features = features.push_next(&mut more_atomics);
        }
        // SAFETY: the chain holds only structures that the device's version and extensions define.
        unsafe { instance.get_physical_device_features2(physical, &mut features) };
        let core = features.features;
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(family as u32).queue_priorities(&[1.0])];
        let description = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        let description = description.enabled_extension_names(&extensions).push_next(&mut features);
        // SAFETY: it asks only for what the device has just offered, and for the one queue that it then takes.
        let (queue, device) = unsafe {
            let device = instance.create_device(physical, &description, None).map_err(failed)?;
            (device.get_device_queue(family as u32, 0), device)
        };

        let optional = [
            (Capability::Float64, core.shader_float64),
            (Capability::Int64, core.shader_int64),
            (Capability::Int16, core.shader_int16),
            (
                Capability::StorageImageReadWithoutFormat,
                core.shader_storage_image_read_without_format | u32::from(minor >= 3),
            ),
            (Capability::StorageBuffer16BitAccess, v11.storage_buffer16_bit_access),
            (Capability::VariablePointers, v11.variable_pointers),
            (Capability::Float16, v12.shader_float16),
            (Capability::Int8, v12.shader_int8),
            (Capability::Int64Atomics, v12.shader_buffer_int64_atomics),
            (Capability::StorageBuffer8BitAccess, v12.storage_buffer8_bit_access),
            (Capability::VulkanMemoryModel, v12.vulkan_memory_model),
            (Capability::PhysicalStorageBufferAddresses, v12.buffer_device_address),
            (Capability::AtomicFloat32AddEXT, atomics.shader_buffer_float32_atomic_add),
            (Capability::AtomicFloat64AddEXT, atomics.shader_buffer_float64_atomic_add),
            (Capability::AtomicFloat16AddEXT, more_atomics.shader_buffer_float16_atomic_add),
            (Capability::AtomicFloat32MinMaxEXT, more_atomics.shader_buffer_float32_atomic_min_max),
        ];
        Ok(Self {
            name,
            device,
            queue,
            family: family as u32,
            limits: properties.limits,
            memory,
            timestamp_bits: families[family].timestamp_valid_bits,
            spirv_version: [0x1_0000, 0x1_0300, 0x1_0500, 0x1_0600][minor as usize],
            lacks: optional
                .into_iter()
                .filter(|&(_, has)| has == vk::FALSE)
                .map(|(which, _)| which)
                .collect(),
            instance,
            physical,
        })
    }

    pub fn format_features(&self, format: vk::Format) -> vk::FormatFeatureFlags {
        // SAFETY: the device is the instance's own.
        unsafe { self.instance.get_physical_device_format_properties(self.physical, format) }
            .optimal_tiling_features
    }
}
