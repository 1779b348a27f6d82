//! The `tabswarm` command. It reads files and flags, and leaves every decision about a job to the `tabswarm` crate.

mod client;
mod console;
mod devices;
mod discover;
mod failure;
mod files;
mod hosting;
mod inspect;
mod matmul;
mod run;
mod serve;
mod volunteer;

use std::io::{self, Write};

use clap::{CommandFactory, Parser, Subcommand};
use tokio::task::LocalSet;

use crate::{console::Console, failure::Result};

#[global_allocator]
static ALLOCATOR: tabswarm_service::SpillingAllocator = tabswarm_service::SpillingAllocator;

#[derive(Parser)]
#[command(name = "tabswarm", version, after_help = failure::EXIT_CODES)]
#[command(about = "Runs WGSL compute shaders on a swarm of browser tabs and native GPUs.", long_about = None)]
struct Flags {
    #[command(subcommand)]
    command: Command,

    /// Print JSON, one object a line
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List this machine's GPUs, with their limits and measured speed
    Devices(devices::Filter),
    /// Lend this machine's GPUs to a swarm
    Volunteer(volunteer::Flags),
    /// List the servers on the local network
    Discover(discover::Flags),
    /// Coordinate the jobs in a job file, resuming any that were cut short
    Run(run::Flags),
    /// Keep a standing swarm, to which clients submit jobs and come back for the results
    Serve(Box<serve::Flags>),
    /// List this client's jobs on a standing swarm
    Jobs(client::Jobs),
    /// Cancel jobs on a standing swarm
    Cancel(client::Cancel),
    /// Wait for a job on a standing swarm, and write its outputs to files
    Fetch(client::Fetch),
    /// Make, list and revoke a standing swarm's client URLs
    Tokens(client::Tokens),
    /// Multiply two matrices in f32
    Matmul(matmul::Flags),
    /// Show the arrays that a file reads as
    Inspect(inspect::Flags),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() {
    let flags = Flags::parse();
    hand_back_freed_blocks();
    let console = Console::new(flags.json);
    let finish = |result: Result<()>| exit(result.map_or_else(|error| failure::report(&error, &console), |()| 0));
    match tokio::runtime::Runtime::new() {
        // A device that is opened here, to be measured, spawns tasks that stay on this thread.
        Ok(runtime) => finish(LocalSet::new().block_on(&runtime, dispatch(flags.command, &console))),
        Err(error) => finish(Err(failure::internal(error))),
    }
}

/// Left alone, glibc comes to keep freed blocks of up to 32 MiB, in a heap for each thread. That would take a
/// volunteer past its memory limit, and more than double a sweep's memory.
fn hand_back_freed_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "std has no way to tune the system's allocator")]
    // SAFETY: it takes no pointer, and no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}

/// Skips C's exit handlers. A Vulkan driver's free its state, and crash any thread that is still inside the driver.
fn exit(code: i32) -> ! {
    io::stdout().flush().ok();
    #[cfg(unix)]
    #[allow(unsafe_code, reason = "std has no exit without the handlers")]
    // SAFETY: it takes no pointer and never returns. Every file has been written and closed.
    unsafe {
        libc::_exit(code)
    }
    #[cfg(not(unix))]
    std::process::exit(code)
}

async fn dispatch(command: Command, console: &Console) -> Result<()> {
    match command {
        Command::Devices(filter) => devices::list(filter, console).await,
        Command::Volunteer(flags) => volunteer::lend(flags, console).await,
        Command::Discover(flags) => discover::list(flags, console),
        Command::Run(flags) => run::run(flags, console).await,
        Command::Serve(flags) => serve::serve(*flags, console).await,
        Command::Jobs(flags) => client::list(flags, console).await,
        Command::Cancel(flags) => client::cancel(flags, console).await,
        Command::Fetch(flags) => client::fetch(flags, console).await,
        Command::Tokens(flags) => client::tokens(flags, console).await,
        Command::Matmul(flags) => matmul::multiply(flags, console).await,
        Command::Inspect(flags) => inspect::show(flags, console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Flags::command(), "tabswarm", &mut script);
            console.raw(&String::from_utf8_lossy(&script));
            Ok(())
        }
    }
}
