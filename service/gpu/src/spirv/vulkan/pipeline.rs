//! One dispatch as a pipeline with its descriptors.

use std::ffi::CString;

use ash::vk;

use super::objects::{Objects, Resource, refusal};
use super::protocol::{Bound, Descriptor, Dispatch, Failure, Reply, Workload};
use crate::kernel::Outcome;

const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

pub(super) struct Pipeline {
    pub pipeline: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    pub sets: Vec<vk::DescriptorSet>,
}

fn descriptor_type(bound: &Bound) -> vk::DescriptorType {
    match bound.descriptor {
        Descriptor::Storage => vk::DescriptorType::STORAGE_BUFFER,
        Descriptor::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
        Descriptor::StorageImage => vk::DescriptorType::STORAGE_IMAGE,
        Descriptor::SampledImage => vk::DescriptorType::SAMPLED_IMAGE,
        Descriptor::Sampler => vk::DescriptorType::SAMPLER,
        Descriptor::Texture => vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
    }
}

/// A driver checks none of its limits itself.
fn check_limits(limits: &vk::PhysicalDeviceLimits, workload: &Workload, dispatch: &Dispatch) -> Reply<()> {
    let within = |what: &str, asked: usize, most: u32| match asked <= most as usize {
        true => Ok(()),
        false => Err(refusal(format!("{what} is {asked}, and the device allows {most}"))),
    };
    for axis in 0..3 {
        within(
            "the number of work groups",
            dispatch.groups[axis] as usize,
            limits.max_compute_work_group_count[axis],
        )?;
        within("a side of the work group", dispatch.local[axis], limits.max_compute_work_group_size[axis])?;
    }
    within(
        "the size of the work group",
        dispatch.local.iter().product(),
        limits.max_compute_work_group_invocations,
    )?;
    within("the size of the push constants", dispatch.push_constants.len(), limits.max_push_constants_size)?;
    for bound in &dispatch.bindings {
        within("the number of descriptor sets", bound.set as usize + 1, limits.max_bound_descriptor_sets)?;
        let (range, count) = match bound.descriptor {
            Descriptor::Storage => {
                (limits.max_storage_buffer_range, limits.max_per_stage_descriptor_storage_buffers)
            }
            Descriptor::Uniform => {
                (limits.max_uniform_buffer_range, limits.max_per_stage_descriptor_uniform_buffers)
            }
            Descriptor::StorageImage => (u32::MAX, limits.max_per_stage_descriptor_storage_images),
            _ => (u32::MAX, limits.max_per_stage_descriptor_sampled_images),
        };
        let bytes = bound.memory.map_or(0, |at| workload.memory[at].bytes);
        within(&format!("the size of binding {}", bound.binding), bytes, range)?;
        let alike = dispatch.bindings.iter().filter(|other| other.descriptor == bound.descriptor);
        within("the number of bindings of one kind", alike.count(), count)?;
    }
    Ok(())
}

impl Pipeline {
    /// `code` must be valid, and use no binding but those of the dispatch.
    pub fn new(
        objects: &mut Objects,
        workload: &Workload,
        dispatch: &Dispatch,
        code: &[u32],
        resources: &[Resource],
    ) -> Reply<Self> {
        let (device, bindings) = (&objects.gpu.device, &dispatch.bindings);
        check_limits(&objects.gpu.limits, workload, dispatch)?;
        let mut layouts = Vec::new();
        for set in 0..bindings.iter().map(|bound| bound.set + 1).max().unwrap_or(0) {
            let describe = |bound: &Bound| {
                let one = vk::DescriptorSetLayoutBinding::default().descriptor_count(1).stage_flags(STAGE);
                one.binding(bound.binding).descriptor_type(descriptor_type(bound))
            };
            let members: Vec<_> = bindings.iter().filter(|bound| bound.set == set).map(describe).collect();
            let description = vk::DescriptorSetLayoutCreateInfo::default().bindings(&members);
            // SAFETY: each binding occurs once, and there are no more than the device allows.
            let layout = unsafe { device.create_descriptor_set_layout(&description, None) }?;
            layouts.push(objects.own(layout, ash::Device::destroy_descriptor_set_layout));
        }

        let size = dispatch.push_constants.len() as u32;
        let pushed = Vec::from_iter((size > 0).then_some(vk::PushConstantRange {
            stage_flags: STAGE,
            offset: 0,
            size,
        }));
        let description =
            vk::PipelineLayoutCreateInfo::default().set_layouts(&layouts).push_constant_ranges(&pushed);
        let entry = CString::new(dispatch.entry.as_str()).unwrap_or_default();
        let unbuilt = |error: vk::Result| Failure::new(Outcome::BuildFailure, error.to_string());
        // SAFETY: the service has had `spirv-val` pass the code, and has checked its entry point and bindings.
        let (pipeline, layout) = unsafe {
            let layout = device.create_pipeline_layout(&description, None)?;
            objects.own(layout, ash::Device::destroy_pipeline_layout);
            let module = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None);
            let module = objects.own(module.map_err(unbuilt)?, ash::Device::destroy_shader_module);
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(STAGE).module(module).name(&entry);
            let description = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &[description], None);
            (
                objects.own(made.map_err(|(_, error)| unbuilt(error))?[0], ash::Device::destroy_pipeline),
                layout,
            )
        };
        let sets =
            if bindings.is_empty() { Vec::new() } else { bind(objects, bindings, &layouts, resources)? };
        Ok(Self { pipeline, layout, sets })
    }
}

fn bind(
    objects: &mut Objects,
    bindings: &[Bound],
    layouts: &[vk::DescriptorSetLayout],
    resources: &[Resource],
) -> Reply<Vec<vk::DescriptorSet>> {
    let device = &objects.gpu.device;
    let room = |bound| vk::DescriptorPoolSize { ty: descriptor_type(bound), descriptor_count: 1 };
    let sizes: Vec<_> = bindings.iter().map(room).collect();
    let description =
        vk::DescriptorPoolCreateInfo::default().max_sets(layouts.len() as u32).pool_sizes(&sizes);
    // SAFETY: the pool has room for just these sets.
    let sets = unsafe {
        let pool = objects
            .own(device.create_descriptor_pool(&description, None)?, ash::Device::destroy_descriptor_pool);
        device.allocate_descriptor_sets(
            &vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(layouts),
        )?
    };
    for bound in bindings {
        let (mut buffers, mut images) =
            ([vk::DescriptorBufferInfo::default()], [vk::DescriptorImageInfo::default()]);
        let write =
            vk::WriteDescriptorSet::default().dst_set(sets[bound.set as usize]).dst_binding(bound.binding);
        let write = match bound.memory.map(|at| resources[at]) {
            Some(Resource::Buffer(buffer)) => {
                (buffers[0].buffer, buffers[0].range) = (buffer, vk::WHOLE_SIZE);
                write.buffer_info(&buffers)
            }
            Some(Resource::Image { view, filter, .. }) => {
                (images[0].image_view, images[0].image_layout) = (view, vk::ImageLayout::GENERAL);
                images[0].sampler = objects.sampler(filter)?;
                write.image_info(&images)
            }
            None => {
                images[0].sampler = objects.sampler(vk::Filter::NEAREST)?;
                write.image_info(&images)
            }
        };
        // SAFETY: the set has this binding, of this type, and nothing is using it yet.
        unsafe { device.update_descriptor_sets(&[write.descriptor_type(descriptor_type(bound))], &[]) };
    }
    Ok(sets)
}
