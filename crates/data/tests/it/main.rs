mod arrays;
mod compare;
mod merge;
mod product;

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use tabswarm_data::{
    OutputPlan, Outputs,
    delta::{Pristine, ResultWriter},
};
use tabswarm_protocol::{Binding, Grid, OutputKind, OutputSpec, Role, ShaderTask, Share};

const PLAIN: OutputKind = OutputKind::Plain { word_bytes: 4 };

/// Runs work that is done in steps.
fn at_once<T>(work: impl Future<Output = T>) -> T {
    futures::executor::block_on(work)
}

async fn no_pause() {}

fn seeded() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// One output of `words` 4-byte words, on a grid with a workgroup for each.
fn one_output(kind: OutputKind, words: usize, item_bytes: Option<u64>, plan: OutputPlan) -> Arc<Outputs> {
    let spec = OutputSpec { len_bytes: words as u64 * 4, share: item_bytes.map(Share::Item), initial: None, kind };
    let shader = ShaderTask {
        wgsl: String::new(),
        entry: "main".into(),
        constants: Vec::new(),
        grid: Grid { items: [words as u32, 1, 1], workgroup_size: [1; 3] },
        bindings: vec![Binding { name: "out".into(), role: Role::Output(spec) }],
        watched: Vec::new(),
        folded: Vec::new(),
        counts_items: true,
        is_one_piece: false,
        staying: Vec::new(),
    };
    Arc::new(Outputs::new(&shader, vec![plan]))
}

fn changes<T: bytemuck::Pod>(pristine: Pristine<'_>, after: &[T]) -> Vec<u8> {
    let mut writer = ResultWriter::default();
    writer.push_changes(size_of::<T>(), 0, pristine, bytemuck::cast_slice(after));
    writer.finish()
}

fn written<T: bytemuck::Pod>(after: &[T]) -> Vec<u8> {
    changes(Pristine::Fill(0), after)
}

/// Records of an id and a score.
fn records(list: &[(u32, f32)]) -> Vec<u8> {
    let words: Vec<u32> = list.iter().flat_map(|&(id, score)| [id, score.to_bits()]).collect();
    let mut writer = ResultWriter::default();
    writer.push_records(8, bytemuck::cast_slice(&words));
    writer.finish()
}

fn appended() -> OutputKind {
    OutputKind::Append { record_bytes: 8, count_bytes: 8, counter: "count".into() }
}

fn values<T: bytemuck::Pod>(bytes: &[u8]) -> Vec<T> {
    bytemuck::pod_collect_to_vec(bytes)
}
