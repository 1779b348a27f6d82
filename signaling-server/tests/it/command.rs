//! The binary: its flags, output and end.

use std::process::Stdio;

use tabswarm_server::Config;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    process::Command,
};

use crate::support::*;

fn server() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tabswarm-server"));
    command.env_clear().env("TABSWARM_PORT", "0").kill_on_drop(true);
    command
}

#[cfg(unix)]
#[tokio::test]
async fn it_listens_on_loopback_logs_json_and_ends_cleanly() {
    let mut command = server();
    command.env("TABSWARM_LOG_FORMAT", "json").env("TABSWARM_LAN", "0").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let line = soon(BufReader::new(child.stdout.take().unwrap()).lines().next_line()).await.unwrap().unwrap();
    let port: u16 = line.strip_prefix("listening on http://127.0.0.1:").unwrap().parse().unwrap();
    assert_eq!(get_over(TcpStream::connect(("127.0.0.1", port)).await.unwrap(), "/healthz", "").await.status, 200);

    Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id().unwrap())]).status().await.unwrap();
    let output = soon(child.wait_with_output()).await.unwrap();
    assert!(output.status.success());
    let entry: serde_json::Value = serde_json::from_slice(&output.stderr).unwrap();
    assert_eq!((&entry["level"], &entry["message"]), (&"INFO".into(), &"shutting down".into()));
}

#[tokio::test]
async fn bad_settings_name_the_next_step() {
    let running = start(Config::default()).await;
    let (taken, not_pem) = (running.address().port().to_string(), concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
    let cases: [(&[&str], &str); 10] = [
        (&["--port", &taken], "choose another with --bind or --port"),
        (&["--cert", not_pem], "--cert and --key go together"),
        (&["--cert", not_pem, "--key", not_pem], "takes a PEM certificate"),
        (&["--self-signed", "--state-dir", not_pem], "--state-dir that can be written"),
        (&["--site", not_pem], "npm run build:site"),
        (&["--ice", "turn:turn.test"], "--turn-secret"),
        (&["--ice", "stun://turn.test"], "give stun:HOST"),
        (&["--public-url", "swarm.test"], "such as https://"),
        (&["--token", ""], "is empty"),
        (&["--max-swarms", "0"], "a number from 1"),
    ];
    for (args, advice) in cases {
        let output = soon(server().args(args).output()).await.unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && complaint.contains(advice), "{args:?}: {complaint}");
    }
}

#[tokio::test]
async fn the_guide_lists_every_flag() {
    let help = String::from_utf8(server().arg("--help").output().await.unwrap().stdout).unwrap();
    let guide = include_str!("../../../docs/server.md");
    let flags: Vec<_> = help.lines().filter_map(|line| line.split_whitespace().next()?.strip_prefix("--")).collect();
    assert!(flags.len() > 20);
    for flag in flags {
        assert!(guide.contains(&format!("`--{flag}")), "docs/server.md lacks --{flag}");
    }
}
