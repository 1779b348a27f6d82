//! `tabswarm run`: the jobs of a file, each when its inputs are there, with nothing finished ever done twice.

mod bind;
mod file;
mod graph;
mod layout;
mod receipt;
mod sink;
mod sweep;
mod texels;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use clap::Args;
use futures::{FutureExt, StreamExt, future::Shared, stream::FuturesUnordered};
use serde_json::json;
use tabswarm::{
    ErrorCode, Hash, Swarm, SwarmError,
    store::{FolderStore, Store, checkpoint},
};

use self::{file::Spec, graph::Graph};
use crate::{
    console::{Console, summary},
    failure::{At, Result},
    files::{check_writable, in_background},
    hosting::{self, Host},
};

/// Enough that the swarm has work while files load. Each of them holds its inputs and outputs in memory.
const RUNS_AT_ONCE: usize = 4;
/// The store's name for the secret that keeps the join link the same.
const KEY_NAME: &str = "swarm-key";

#[derive(Args)]
pub struct Flags {
    /// The job file
    #[arg(value_name = "JOB.toml")]
    file: PathBuf,
    /// Check the file, the shaders and the inputs, list the runs, and stop
    #[arg(long)]
    check: bool,
    /// Run everything from the start, ignoring finished outputs and checkpoints
    #[arg(long)]
    fresh: bool,
    /// Where the checkpoints and the swarm's key are kept [default: .tabswarm/JOB beside the file]
    #[arg(long, value_name = "DIR")]
    checkpoint_dir: Option<PathBuf>,
    #[command(flatten)]
    hosting: hosting::Flags,
}

pub async fn run(mut flags: Flags, console: &Console) -> Result<()> {
    let specs = file::read(&flags.file)?;
    let graph = Graph::new(&specs).at(flags.file.display())?;
    for spec in &specs {
        bind::check(spec).at(format_args!("{}: job `{}`", flags.file.display(), spec.name))?;
    }
    if flags.check {
        return list(&specs, &graph, console);
    }
    let mut folders = BTreeSet::new();
    for (_, path) in specs.iter().flat_map(Spec::outputs) {
        if folders.insert(path.parent()) || path.exists() {
            check_writable(path)?;
        }
    }

    let beside = || flags.file.with_file_name(".tabswarm").join(flags.file.file_stem().unwrap_or_default());
    let store: Arc<dyn Store> = Arc::new(FolderStore::new(flags.checkpoint_dir.clone().unwrap_or_else(beside)));
    let _claim = store.claim("run").await?.ok_or_else(|| {
        SwarmError::new(ErrorCode::SwarmTaken, format!("{} is already running; stop that first", flags.file.display()))
    })?;
    if flags.hosting.key.is_none() {
        flags.hosting.key = Some(lasting_key(&*store).await?);
    }
    let host = Host::start(&flags.hosting, flags.hosting.device().await?, Some(store.clone()), console).await?;
    let quorum = host.swarm.wait_for_peers(flags.hosting.peers).shared();
    let runner = Runner { swarm: &host.swarm, quorum, store, is_fresh: flags.fresh, console };
    let result = host.oversee(runner.run_all(specs.into_iter().map(Arc::new).collect(), graph)).await;
    drop(runner);
    host.close().await;
    if result.as_ref().is_err_and(|error| error.code == ErrorCode::Aborted) {
        console.remark("Progress is saved. Run the same command again to resume.");
    }
    result
}

/// Inputs that another run has yet to write cannot be checked.
fn list(specs: &[Spec], graph: &Graph, console: &Console) -> Result<()> {
    let (mut runs, mut lines) = (Vec::new(), Vec::new());
    for (run, spec) in specs.iter().enumerate() {
        if !graph.is_blocked(run) {
            bind::load(spec, console).at(format_args!("job `{}`", spec.name))?;
        }
        let kernel = Hash::of(spec.shader.source().as_bytes());
        let outputs: Vec<_> = spec.outputs().map(|(_, path)| path.to_string_lossy()).collect();
        lines.push(format!("{}: writes {}; kernel {kernel}", spec.name, outputs.join(", ")));
        runs.push(json!({ "name": spec.name, "outputs": outputs, "kernel": kernel }));
    }
    console.print(json!({ "runs": runs }), lines.join("\n"));
    Ok(())
}

async fn lasting_key(store: &dyn Store) -> Result<String> {
    if let Some(key) = store.load(KEY_NAME).await? {
        return Ok(String::from_utf8_lossy(&key).into_owned());
    }
    let key = Hash(tabswarm_platform::random_bytes()).to_string();
    store.save(KEY_NAME, key.clone().into()).await?;
    Ok(key)
}

struct Runner<'a, Q: Future> {
    swarm: &'a Swarm,
    /// Ends, once and for all runs, when enough volunteers have joined.
    quorum: Shared<Q>,
    store: Arc<dyn Store>,
    is_fresh: bool,
    console: &'a Console,
}

impl<Q: Future<Output = Result<()>>> Runner<'_, Q> {
    /// A failure stops only the runs that wait for it. The first is the result.
    async fn run_all(&self, specs: Vec<Arc<Spec>>, mut graph: Graph) -> Result<()> {
        let (mut running, mut failures) = (FuturesUnordered::new(), Vec::new());
        loop {
            while running.len() < RUNS_AT_ONCE
                && let Some(run) = graph.next_ready()
            {
                running.push(self.run_one(specs[run].clone()).map(move |result| (run, result)));
            }
            let Some((run, result)) = running.next().await else { break };
            let name = &specs[run].name;
            match result.at(format_args!("job `{name}`")) {
                Ok(()) => graph.finish(run),
                Err(error) => {
                    self.console
                        .data(json!({ "event": "failed", "job": name, "code": error.code, "message": error.message }));
                    if specs.len() > 1 {
                        self.console.remark(&error);
                    }
                    failures.push(error);
                }
            }
        }
        for name in graph.blocked().map(|run| &specs[run].name) {
            self.console.print(
                json!({ "event": "skipped", "job": name }),
                format_args!("{name}: skipped, since a job before it failed"),
            );
        }
        let tally = format!("{} of {} runs failed, first", failures.len(), specs.len());
        let result = failures.into_iter().next().map_or(Ok(()), Err);
        if specs.len() > 1 { result.at(tally) } else { result }
    }

    async fn run_one(&self, spec: Arc<Spec>) -> Result<()> {
        let (name, is_fresh) = (&spec.name, self.is_fresh);
        let (given, console) = (spec.clone(), self.console.clone());
        let loaded = in_background(move || {
            let fingerprint = receipt::fingerprint(&given)?;
            let is_done = !is_fresh && receipt::is_up_to_date(&given, fingerprint);
            if is_done { Ok(None) } else { Ok(Some((fingerprint, bind::load(&given, &console)?))) }
        });
        let Some((fingerprint, (mut run, sinks))) = loaded.await? else {
            self.console.print(json!({ "event": "up-to-date", "job": name }), format_args!("{name}: up to date"));
            return Ok(());
        };
        if is_fresh {
            self.forget_checkpoints(name).await?;
        }

        self.quorum.clone().await?;
        let (listener, following) = self.console.follow(name);
        run.options.on_event = Some(listener);
        // An edited job starts afresh, and undoing the edit finds the old progress again.
        run.options.checkpoint = Some(format!("{}@{}", checkpoint_stem(name), &fingerprint.to_string()[..16]));
        run.options.keeps_checkpoint = true;
        let result = self.swarm.run(run).result().await?;
        drop(following);

        let (given, report) = (spec.clone(), result.report.clone());
        in_background(move || receipt::write(&given, fingerprint, &sinks, &result)).await?;
        self.forget_checkpoints(name).await?;
        let outputs: Vec<_> = spec.outputs().map(|(_, path)| path.to_string_lossy()).collect();
        self.console.print(
            json!({ "event": "done", "job": name, "outputs": outputs, "report": report }),
            format_args!(
                "{name}: {}\n  wrote {} and {}",
                summary(&report),
                outputs.join(", "),
                spec.report_path().display()
            ),
        );
        Ok(())
    }

    async fn forget_checkpoints(&self, name: &str) -> Result<()> {
        let marker = format!("{}@", checkpoint_stem(name));
        for stored in self.store.names().await? {
            if let Some(start) = stored.find(&marker) {
                checkpoint::delete(&*self.store, &stored[start..]).await?;
            }
        }
        Ok(())
    }
}

/// A run's name may be too long for a file's.
fn checkpoint_stem(name: &str) -> String {
    Hash::of(name.as_bytes()).to_string()[..16].to_owned()
}
