//! The `tabswarm-server` command.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, ValueEnum};
use tabswarm_server::{Config, Server, qr_code, stop_signal};
use tracing::level_filters::LevelFilter;

#[derive(Parser)]
#[command(version, about = "Introduces tabswarm's peers to each other, relays for them and serves the pages.")]
#[command(long_about = None)]
struct Flags {
    #[command(flatten)]
    config: Config,

    /// The least level logged: off, error, warn, info or debug
    #[arg(long, env = "TABSWARM_LOG", value_name = "LEVEL", default_value = "info", help_heading = "Logs")]
    log: LevelFilter,

    /// How logs are written to standard error
    #[arg(long, env = "TABSWARM_LOG_FORMAT", value_name = "FORMAT", default_value = "text", help_heading = "Logs")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Flags::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tabswarm-server: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(flags: Flags) -> Result<(), Box<dyn std::error::Error>> {
    let logs = tracing_subscriber::fmt().with_max_level(flags.log).with_target(false).with_writer(io::stderr);
    match flags.log_format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    // Shells often allow 1,024 files, and each socket is one.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }

    let stop = stop_signal()?;
    let is_lan = flags.config.lan;
    let server = Server::start(flags.config).await?;
    // Whoever started the server may have closed its output, and that is no reason to stop serving.
    greet(&server, is_lan).ok();
    stop.await;
    tracing::info!("shutting down");
    server.shutdown().await;
    Ok(())
}

fn greet(server: &Server, is_lan: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    // Scripts read this line.
    writeln!(out, "listening on {}", server.url())?;
    let Some(url) = server.public_url() else {
        let is_loopback = server.address().ip().is_loopback();
        return match (is_lan, is_loopback) {
            (true, _) => writeln!(out, "This machine has no address on a local network. Join one and start again."),
            (false, true) => writeln!(out, "Only this machine can reach it. For a local network, add --lan."),
            (false, false) => Ok(()),
        };
    };
    writeln!(out, "other machines open {url}")?;
    if is_lan {
        write!(out, "{}", qr_code(&url))?;
    }
    if server.certificate().is_some() {
        writeln!(out, "Each browser warns once about this server's certificate: choose Advanced, then proceed.")?;
    }
    Ok(())
}
