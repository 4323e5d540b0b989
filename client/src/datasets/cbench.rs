//! How CompilerGym runs the cBench programs.

use std::path::Path;

use optgym_proto::bundle::{Bundle, Run};
use optgym_proto::{Error, Result};

const INPUT_SETS: usize = 20;

/// Each program's arguments. `<` marks a file of the run-time data, in which `#` is the number of the input
/// set, and `>` a file that is written. CompilerGym runs no others.
const ARGUMENTS: [(&str, &str); 18] = [
    ("bitcount", "1125000"),
    ("blowfish", "d <office_data/#.benc >output.txt 1234567890abcdeffedcba0987654321"),
    ("bzip2", "-d -k -f -c <bzip2_data/#.bz2"),
    ("crc32", "<telecom_data/#.pcm"),
    ("dijkstra", "<network_dijkstra_data/#.dat"),
    ("gsm", "-fps -c <telecom_gsm_data/#.au"),
    ("jpeg-c", "-dct int -progressive -outfile >output.jpeg <consumer_jpeg_data/#.ppm"),
    ("jpeg-d", "-dct int -outfile >output.ppm <consumer_jpeg_data/#.jpg"),
    ("patricia", "<network_patricia_data/#.udp"),
    ("qsort", "<automotive_qsort_data/#.dat"),
    ("sha", "<office_data/#.txt"),
    ("stringsearch", "<office_data/#.txt <office_data/#.s.txt >output.txt"),
    ("stringsearch2", "<office_data/#.txt <office_data/#.s.txt >output.txt"),
    ("susan", "<automotive_susan_data/#.pgm >output_large.corners.pgm -c"),
    ("tiff2bw", "<consumer_tiff_data/#.tif >output.tif"),
    ("tiff2rgba", "<consumer_tiff_data/#.tif >output.tif"),
    ("tiffdither", "<consumer_tiff_data/#.bw.tif >out.tif"),
    ("tiffmedian", "<consumer_tiff_data/#.nocomp.tif >output.tif"),
];

/// Makes `program` runnable on the files in `data`. `query` is empty, or `dataset=N` for another input set.
pub(super) fn add_run(bundle: &mut Bundle, program: &str, query: &str, data: &Path) -> Result<()> {
    let set =
        if query.is_empty() { Some(0) } else { query.strip_prefix("dataset=").and_then(|n| n.parse().ok()) };
    let set: usize = set.filter(|set| *set < INPUT_SETS).ok_or_else(|| {
        Error::invalid(format!(
            "{program}?{query}: the input sets are dataset=0 to dataset={}",
            INPUT_SETS - 1
        ))
    })?;
    let Some((_, arguments)) = ARGUMENTS.iter().find(|(name, _)| *name == program) else { return Ok(()) };

    let mut run = Run::default();
    for word in arguments.split(' ') {
        let argument = word.trim_start_matches(['<', '>']).replace('#', &(set + 1).to_string());
        if word.starts_with('<') {
            super::add_file(bundle, data, &argument)?;
            run.inputs.insert(argument.clone(), argument.clone());
        } else if word.starts_with('>') {
            run.outputs.push(argument.clone());
        }
        run.args.push(argument);
    }
    if program == "qsort" {
        run.outputs.push("sorted_output.dat".into());
    }
    // Every program reads from this file how many times to repeat its work.
    let repeats = "_finfo_dataset";
    bundle.files.insert(repeats.into(), "1\n".into());
    run.inputs.insert(repeats.into(), repeats.into());
    run.timeout_seconds = Some(300.0);
    bundle.run = Some(run);
    Ok(())
}
