//! The report beside a run's outputs. It is written last, so it also tells a later invocation that the run is done.

use std::{collections::BTreeMap, fs, io, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tabswarm::{Hash, JobResult};
use tabswarm_formats::{FileError, StagedFiles};

use super::{
    file::{Spec, to_json},
    sink::Sink,
};
use crate::failure::{Result, internal, unreadable, unwritable};

const VERSION: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
struct Receipt {
    version: u32,
    fingerprint: Hash,
    /// By binding.
    outputs: BTreeMap<String, Written>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Written {
    /// Without its folder, so that the whole project can be moved.
    file: String,
    blake3: Hash,
}

impl Written {
    fn new(path: &Path, blake3: Hash) -> Self {
        Self { file: path.file_name().unwrap_or_default().to_string_lossy().into_owned(), blake3 }
    }
}

/// A hash of all that decides the run's result, the contents of its input files included.
pub fn fingerprint(spec: &Spec) -> Result<Hash> {
    let mut hashes = spec.digest.0.to_vec();
    for path in spec.inputs() {
        hashes.extend(hash_file(path).map_err(|error| unreadable(path, FileError::Io(error)))?.0);
    }
    Ok(Hash::of(&hashes))
}

/// Whether the outputs are there, as a run with this fingerprint left them.
pub fn is_up_to_date(spec: &Spec, fingerprint: Hash) -> bool {
    let saved = fs::read(spec.report_path()).ok().and_then(|json| serde_json::from_slice::<Receipt>(&json).ok());
    let present = |(name, path): (&str, &Path)| Some((name.to_owned(), Written::new(path, hash_file(path).ok()?)));
    saved.is_some_and(|saved| {
        (saved.version, saved.fingerprint) == (VERSION, fingerprint)
            && spec.outputs().map(present).collect::<Option<_>>() == Some(saved.outputs)
    })
}

/// Writes every output and the report, or none of them.
pub fn write(spec: &Spec, fingerprint: Hash, sinks: &[Sink], result: &JobResult) -> Result<()> {
    let (mut files, mut outputs) = (StagedFiles::default(), BTreeMap::new());
    for sink in sinks {
        let output = result.outputs.get(&sink.name).ok_or_else(|| internal(format!("`{}` is missing", sink.name)))?;
        let staged = files.stage(&sink.path, |out| sink.write(output, out));
        let hash = staged.and_then(hash_file).map_err(|error| unwritable(&sink.path, error))?;
        outputs.insert(sink.name.clone(), Written::new(&sink.path, hash));
    }

    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        receipt: Receipt,
        job: &'a str,
        parameters: serde_json::Value,
        #[serde(flatten)]
        report: &'a tabswarm::Report,
    }
    let receipt = Receipt { version: VERSION, fingerprint, outputs };
    let whole =
        Whole { receipt, job: &spec.job, parameters: to_json(&spec.parameters.clone().into()), report: &result.report };
    let path = spec.report_path();
    files.stage(&path, |out| writeln!(out, "{:#}", json!(whole))).map_err(|error| unwritable(&path, error))?;
    files.commit().map_err(|error| unwritable(&path, error))
}

fn hash_file(path: &Path) -> io::Result<Hash> {
    Ok(Hash(*blake3::Hasher::new().update_reader(fs::File::open(path)?)?.finalize().as_bytes()))
}
