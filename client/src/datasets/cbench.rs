//! How CompilerGym runs the cBench programs.

use std::path::Path;

use optgym_proto::bundle::{Bundle, Run};
use optgym_proto::{Error, Result};

const INPUT_SETS: usize = 20;
/// `bitcount` reads no file. Each of its input sets is a number of iterations.
const BITCOUNT_ITERATIONS: [usize; 2] = [1_125_000, 512];

/// Each program's arguments. `<` marks a file of the run-time data, `>` a file that is written, and `#` the
/// number that differs between [input sets](input_sets). CompilerGym runs no other programs.
const ARGUMENTS: [(&str, &str); 18] = [
    ("bitcount", "#"),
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

/// What `#` stands for in each of a program's input sets.
fn input_sets(program: &str) -> Vec<usize> {
    match program {
        "bitcount" => BITCOUNT_ITERATIONS.into(),
        // It is very slow, and crashes on some of the other files.
        "stringsearch2" => vec![1],
        _ => (1..=INPUT_SETS).collect(),
    }
}

/// Makes `program` runnable on the files in `data`. `query` is empty, or `dataset=N` for another input set.
pub(super) fn add_run(bundle: &mut Bundle, program: &str, query: &str, data: &Path) -> Result<()> {
    let set =
        if query.is_empty() { Some(0) } else { query.strip_prefix("dataset=").and_then(|n| n.parse().ok()) };
    let sets = input_sets(program);
    let number = set.and_then(|set: usize| sets.get(set)).ok_or_else(|| {
        Error::invalid(match sets.len() - 1 {
            0 => format!("{program}?{query}: the only input set is dataset=0"),
            last => format!("{program}?{query}: the input sets are dataset=0 to dataset={last}"),
        })
    })?;
    let Some((_, arguments)) = ARGUMENTS.iter().find(|(name, _)| *name == program) else { return Ok(()) };

    let mut run = Run::default();
    for word in arguments.split(' ') {
        let argument = word.trim_start_matches(['<', '>']).replace('#', &number.to_string());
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
