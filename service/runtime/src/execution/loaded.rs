//! Generated code in a worker process: loading it, and timing it.

use std::error::Error as _;
use std::time::Duration;

use libloading::Library;
use optgym_proto::{Digest, Error, ErrorKind, Result};

use super::median;

/// Runs are timed in batches at least this long, so that the clock and the launch do not count.
const BATCH: Duration = Duration::from_millis(1);
const SAMPLES: usize = 5;
/// No further sample is begun once they have taken this long.
const SAMPLING: Duration = Duration::from_millis(50);

/// Loads a shared library from its bytes, by way of the working folder, and finds one function in it.
///
/// # Safety
/// The library must be safe to load, and the function must have the type `F`. It lasts only as long as the library.
pub unsafe fn load_library<F: Copy>(code: &[u8], function: &str) -> Result<(Library, F)> {
    // The loader knows a library by its path, so different code needs a different one.
    let path = format!("./{}.so", Digest::of([code]));
    std::fs::write(&path, code).map_err(|error| Error::io("cannot write a kernel", error))?;
    // SAFETY: the caller vouches for both.
    let loaded =
        unsafe { Library::new(&path).and_then(|library| Ok((*library.get::<F>(function)?, library))) };
    let _ = std::fs::remove_file(&path);
    let (function, library) = loaded.map_err(|error| {
        Error::new(ErrorKind::Crashed, format!("cannot load a kernel: {}", error.source().unwrap_or(&error)))
    })?;
    Ok((library, function))
}

/// The median of a few batches. Finding out how many runs fill one is the warm-up.
pub fn seconds_per_run(mut batch: impl FnMut(usize) -> Result<Duration>) -> Result<f64> {
    let mut runs = 1;
    loop {
        let elapsed = batch(runs)?;
        if elapsed >= BATCH {
            break;
        }
        runs = (runs as f64 * (1.2 * BATCH.div_duration_f64(elapsed)).clamp(1.5, 100.0)).ceil() as usize;
    }
    let mut samples = Vec::new();
    while samples.len() < SAMPLES && samples.iter().sum::<Duration>() < SAMPLING {
        samples.push(batch(runs)?);
    }
    Ok(median(samples.iter().map(Duration::as_secs_f64)) / runs as f64)
}
