//! Reading a Taichi module and a shader up to the plan of a run, for the fuzzer.

use bytes::Bytes;

use super::binary::Shader;
use super::plan::Plan;
use super::taichi::{self, Graphs, Metadata, Module};
use crate::kernel::TAICHI_METADATA;

/// The header of a module, which has nothing after it.
const EMPTY_SHADER: [u32; 5] = [0x0723_0203, 0x0001_0300, 0, 1, 0];

/// An archive; or the metadata, a zero byte, and the graphs.
pub fn taichi(bytes: &[u8]) {
    let module = if bytes.starts_with(b"PK") {
        Module::from_archive(bytes.to_vec().into()).ok()
    } else {
        of_json(bytes)
    };
    let Some(module) = module else { return };
    let shaders = module.tasks().into_iter().map(|task| Shader::new(module.shader(task).clone()));
    if let Ok(shaders) = shaders.collect::<Result<Vec<_>, _>>() {
        let _ = taichi::launch::plan(Plan::new(None), &module, &shaders, None);
    }
}

fn of_json(bytes: &[u8]) -> Option<Module> {
    let mut parts = bytes.splitn(2, |&byte| byte == 0).map(Bytes::copy_from_slice);
    let (json, graphs) = (parts.next()?, parts.next());
    let metadata = Metadata::parse(&json).ok()?;
    assert_eq!(
        Metadata::parse(metadata.to_json().as_bytes()).map(|again| again.to_json()),
        Ok(metadata.to_json())
    );
    if let Some(graphs) = graphs.as_ref().and_then(|json| Graphs::parse(json).ok()) {
        assert_eq!(
            Graphs::parse(graphs.to_json().as_bytes()).map(|again| again.to_json()),
            Ok(graphs.to_json())
        );
    }
    let shader = Bytes::from(EMPTY_SHADER.map(u32::to_le_bytes).concat());
    let tasks = metadata.kernels.iter().flat_map(|kernel| &kernel.tasks);
    let files = tasks.map(|task| (format!("{}.spv", task.name), shader.clone()));
    let files =
        files.chain([(TAICHI_METADATA.into(), json)]).chain(graphs.map(|json| ("graphs.json".into(), json)));
    Module::from_files(files.collect()).ok()
}

/// A module of SPIR-V.
pub fn spirv(bytes: &[u8]) {
    if let Ok(shader) = Shader::new(bytes.to_vec().into()) {
        assert!(shader.instructions_in_functions() <= shader.instructions().count());
        super::terms::Terms::of(&shader);
        super::shared_memory::bytes(&shader, "main");
        let _ = super::launch::plan(Plan::new(None), &shader, None);
    }
}
