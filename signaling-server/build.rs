//! Embeds the site in a release build. A development build reads `dist/` as it runs, so pages change without a relink.

use std::{
    env,
    fmt::Write,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

/// Set to `none` for a release build without pages, which then needs no Node.
const SITE_VARIABLE: &str = "TABSWARM_EMBED";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed={SITE_VARIABLE}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut table = String::new();
    if let Some(site) = site_to_embed(&out) {
        list(&site, "", &mut table)?;
    }
    fs::write(out.join("site.rs"), format!("&[{table}]"))
}

fn site_to_embed(out: &Path) -> Option<PathBuf> {
    if env::var("PROFILE").as_deref() != Ok("release") || env::var(SITE_VARIABLE).as_deref() == Ok("none") {
        return None;
    }
    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR")).join("..");
    let dist = root.join("dist");
    if !dist.join("index.html").exists() {
        build_site(&root, out);
    }
    println!("cargo::rerun-if-changed={}", dist.display());
    Some(dist)
}

/// Builds `dist/`, which a checkout made by `cargo install --git` lacks.
fn build_site(root: &Path, out: &Path) {
    let mut npm = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" });
    // This build's compiler and flags are for the host, and may not be the ones that have the wasm target.
    for name in ["CARGO", "CARGO_ENCODED_RUSTFLAGS", "RUSTC", "RUSTC_WORKSPACE_WRAPPER", "RUSTDOC"] {
        npm.env_remove(name);
    }
    // The outer cargo holds the lock on its own directories.
    let target = out.join("wasm");
    npm.env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", &target);
    let outcome = npm.args(["run", "build:site"]).current_dir(root).stdout(io::stderr()).status();
    let cause = match outcome {
        Ok(status) if status.success() => return,
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    panic!(
        "`npm run build:site` could not build the pages ({cause}). It needs Node 20 or later. \
         For a server without pages, set {SITE_VARIABLE}=none."
    );
}

fn list(directory: &Path, prefix: &str, table: &mut String) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().display()));
        if path.is_dir() {
            list(&path, &format!("{name}/"), table)?;
        } else {
            writeln!(table, "({name:?}, include_bytes!({path:?})),").expect("a string takes any text");
        }
    }
    Ok(())
}
