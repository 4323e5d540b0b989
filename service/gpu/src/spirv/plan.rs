//! How a benchmark is run: a workload for the device, and the parts of its memory that are compared afterwards.

use std::ops::Range;

use ash::vk::Format;
use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, Result};
use serde_bytes::ByteBuf;

use super::reflect::{Image, Scalar};
use super::vulkan::{Memory, Texels, Workload};
use crate::kernel::{Argument, ArgumentSpec, Element, Kind, Number, Spec, Variables};

const MAX_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(super) struct Plan {
    pub workload: Workload,
    pub views: Vec<View>,
    /// The shader, or each kernel and graph.
    pub owners: Vec<String>,
    /// The manifest's tolerance, for what is generated.
    tolerance: Option<f64>,
    /// The manifest's seed.
    seed: u32,
    bytes: usize,
}

/// Numbers of one type in one memory.
pub(super) struct View {
    pub argument: Argument,
    /// The shader, kernel or graph whose result it is.
    pub owner: String,
    memory: usize,
    places: Vec<Range<usize>>,
}

/// What generated numbers are for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Data,
    /// Often a size or a count, so it is never 0, and its square is within the grid.
    Parameter,
}

impl View {
    pub fn read(&self, memory: &[ByteBuf]) -> Vec<u8> {
        let bytes = memory.get(self.memory).map_or(&[][..], |bytes| bytes);
        self.places.iter().filter_map(|place| bytes.get(place.clone())).collect::<Vec<_>>().concat()
    }
}

impl Plan {
    pub fn new(spec: Option<&Spec>) -> Self {
        let (tolerance, seed) = spec.map(|spec| (spec.tolerance, spec.seed)).unwrap_or_default();
        Self { tolerance, seed, ..Self::default() }
    }

    pub fn weight(&self) -> usize {
        2 * self.bytes
    }

    /// Adds a buffer of zeros.
    pub fn buffer(&mut self, bytes: usize) -> Result<usize> {
        self.add(bytes.clamp(1, MAX_BYTES + 1).next_multiple_of(4), None)
    }

    /// Adds an image of zeros. Returns it with the type and the count of its numbers.
    pub fn image(&mut self, image: Image, sizes: &[usize]) -> Result<(usize, Scalar, usize)> {
        let (format, scalar, channels) = texel(image)?;
        let side = |axis| sizes.get(axis).filter(|_| axis < image.rank).map_or(1, |&size| size as u32);
        let extent = std::array::from_fn(side);
        let count = extent.iter().fold(channels, |count, &side| count.saturating_mul(side as usize));
        let texels = Texels { rank: image.rank, extent, format: format.as_raw() };
        Ok((self.add(count.saturating_mul(scalar.bytes()), Some(texels))?, scalar, count))
    }

    fn add(&mut self, bytes: usize, image: Option<Texels>) -> Result<usize> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_BYTES {
            return Err(Error::unsupported("its buffers add up to over 1 GiB"));
        }
        self.workload.memory.push(Memory { bytes, data: ByteBuf::new(), image, is_fetched: false });
        Ok(self.workload.memory.len() - 1)
    }

    /// Random numbers that depend only on the manifest's seed and on `salt`.
    pub fn generate(
        &self,
        name: &str,
        scalar: Scalar,
        count: usize,
        purpose: Use,
        salt: u32,
    ) -> Result<Argument> {
        let mut arg = ArgumentSpec::new(name, Kind::Buffer, scalar.element, count);
        arg.range = match purpose {
            // From a quarter to one.
            _ if scalar.is_half => Some([0x3400, 0x3c00].map(Number::Int)),
            Use::Parameter if scalar.element.is_float() => Some([0.25, 1.0].map(Number::Float)),
            Use::Parameter => Some([8, 32].map(Number::Int)),
            Use::Data => None,
        };
        let (seed, tolerance) = (self.seed.wrapping_mul(0x9e37_79b9) ^ salt, self.tolerance);
        let spec = Spec { global: vec![1.into()], args: vec![arg], seed, tolerance, ..Spec::default() };
        Ok(spec.launch(&Bundle::default(), &Variables::new())?.arguments.remove(0))
    }

    /// Spreads `data` over these places in a memory.
    pub fn put(&mut self, memory: usize, name: &str, places: &[Range<usize>], mut data: &[u8]) -> Result<()> {
        let target = &mut self.workload.memory[memory];
        let end = places.iter().map(|place| place.end).max().unwrap_or(0);
        if end > target.bytes {
            return Err(Error::invalid_benchmark(format!("{name} lies outside its buffer")));
        }
        let (wanted, given) = (places.iter().map(Range::len).sum::<usize>(), data.len());
        if given != wanted {
            return Err(Error::invalid_benchmark(format!(
                "{name} takes {wanted} bytes, and is given {given}"
            )));
        }
        let len = target.data.len().max(end);
        target.data.resize(len, 0);
        for place in places {
            target.data[place.clone()].copy_from_slice(data.split_off(..place.len()).unwrap_or_default());
        }
        Ok(())
    }

    /// Puts an argument's data at these places, and has them compared if it is checked.
    pub fn fill(
        &mut self,
        memory: usize,
        places: Vec<Range<usize>>,
        argument: Argument,
        owner: &str,
    ) -> Result<()> {
        self.put(memory, &argument.name, &places, &argument.data)?;
        if argument.is_checked {
            self.workload.memory[memory].is_fetched = true;
            self.views.push(View { argument, owner: owner.to_owned(), memory, places });
        }
        Ok(())
    }

    /// As [`fill`](Self::fill), in one piece.
    pub fn fill_at(
        &mut self,
        memory: usize,
        place: Range<usize>,
        argument: Argument,
        owner: &str,
    ) -> Result<()> {
        self.fill(memory, std::iter::once(place).collect(), argument, owner)
    }
}

/// The numbers of each type, as ranges of bytes.
pub(super) fn by_type(numbers: &[(usize, Scalar)]) -> Vec<(Scalar, Vec<Range<usize>>)> {
    let mut groups: Vec<(Scalar, Vec<Range<usize>>)> = Vec::new();
    for &(offset, scalar) in numbers {
        let at = groups.iter().position(|(known, _)| *known == scalar).unwrap_or_else(|| {
            groups.push((scalar, Vec::new()));
            groups.len() - 1
        });
        let (places, end) = (&mut groups[at].1, offset.saturating_add(scalar.bytes()));
        match places.last_mut().filter(|last| last.end == offset) {
            Some(last) => last.end = end,
            None => places.push(offset..end),
        }
    }
    groups
}

/// Where the last of the numbers ends.
pub(super) fn end_of(numbers: &[(usize, Scalar)]) -> usize {
    numbers.iter().map(|(offset, scalar)| offset.saturating_add(scalar.bytes())).max().unwrap_or(0)
}

/// An image's format, the type of its channels, and their number.
fn texel(image: Image) -> Result<(Format, Scalar, usize)> {
    use Element::*;
    use spirv::ImageFormat as Stated;
    let (format, element, channels) = match Stated::from_u32(image.format) {
        Some(Stated::Unknown) if image.sampled.element == I32 => (Format::R32G32B32A32_SINT, I32, 4),
        Some(Stated::Unknown) if image.sampled.element == U32 => (Format::R32G32B32A32_UINT, U32, 4),
        Some(Stated::Unknown | Stated::Rgba32f) => (Format::R32G32B32A32_SFLOAT, F32, 4),
        Some(Stated::Rg32f) => (Format::R32G32_SFLOAT, F32, 2),
        Some(Stated::R32f) => (Format::R32_SFLOAT, F32, 1),
        Some(Stated::Rgba32i) => (Format::R32G32B32A32_SINT, I32, 4),
        Some(Stated::R32i) => (Format::R32_SINT, I32, 1),
        Some(Stated::Rgba32ui) => (Format::R32G32B32A32_UINT, U32, 4),
        Some(Stated::R32ui) => (Format::R32_UINT, U32, 1),
        Some(Stated::Rgba8) => (Format::R8G8B8A8_UNORM, U8, 4),
        Some(Stated::Rg8) => (Format::R8G8_UNORM, U8, 2),
        Some(Stated::R8) => (Format::R8_UNORM, U8, 1),
        Some(Stated::Rgba8ui) => (Format::R8G8B8A8_UINT, U8, 4),
        Some(Stated::Rgba16) => (Format::R16G16B16A16_UNORM, U16, 4),
        Some(Stated::Rgba16f) => return Ok((Format::R16G16B16A16_SFLOAT, Scalar::HALF, 4)),
        Some(Stated::Rg16f) => return Ok((Format::R16G16_SFLOAT, Scalar::HALF, 2)),
        Some(Stated::R16f) => return Ok((Format::R16_SFLOAT, Scalar::HALF, 1)),
        Some(other) => {
            return Err(Error::unsupported(format!("images of the format {other:?} cannot be made")));
        }
        None => return Err(Error::unsupported(format!("the image format {} is unknown", image.format))),
    };
    Ok((format, element.into(), channels))
}
