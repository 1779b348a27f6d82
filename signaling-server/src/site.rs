//! The pages and the library's files.
//!
//! The site's build leaves `.br` and `.gz` copies beside each file, so nothing is compressed here.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use axum::{
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use bytes::Bytes;
use tabswarm_protocol::Hash;

use crate::StartError;

/// Empty in a development build.
const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/site.rs"));

const ENCODINGS: [(&str, &str); 3] = [("br", ".br"), ("gzip", ".gz"), ("identity", "")];

const NOT_BUILT: &str = "<!doctype html><html lang=en><meta charset=utf-8><title>tabswarm</title>\
    <h1>This server has no pages</h1><p>Signaling and the relay work. For the pages, run \
    <code>npm run build:site</code> in the repository and start the server with <code>--site dist</code>.";

pub enum Site {
    Embedded(HashMap<&'static str, File>),
    Directory(PathBuf),
}

#[derive(Clone)]
pub struct File {
    bytes: Bytes,
    hash: Hash,
}

impl File {
    fn new(bytes: Bytes) -> Self {
        Self { hash: Hash::of(&bytes), bytes }
    }
}

impl Site {
    pub fn open(directory: Option<&Path>) -> Result<Self, StartError> {
        match directory {
            Some(directory) => match directory.read_dir() {
                Ok(_) => Ok(Self::Directory(directory.to_owned())),
                Err(cause) => Err(StartError::File {
                    path: directory.to_owned(),
                    cause: cause.to_string(),
                    advice: "--site takes the directory that `npm run build:site` writes",
                }),
            },
            None if cfg!(debug_assertions) => {
                Ok(Self::Directory(concat!(env!("CARGO_MANIFEST_DIR"), "/../dist").into()))
            }
            None => Ok(Self::Embedded(EMBEDDED.iter().map(|&(name, bytes)| (name, File::new(bytes.into()))).collect())),
        }
    }

    pub async fn respond(&self, path: &str, request: &HeaderMap) -> Response {
        let path = path.strip_prefix('/').unwrap_or(path);
        let names = match path {
            "" => vec!["index.html".to_owned()],
            _ if !path.split('/').all(is_plain_name) => Vec::new(),
            _ if path.contains('.') => vec![path.to_owned()],
            _ => vec![format!("{path}.html"), format!("{path}/index.html")],
        };
        for name in &names {
            for (encoding, suffix) in ENCODINGS {
                if (suffix.is_empty() || accepts(request, encoding))
                    && let Some(file) = self.read(&format!("{name}{suffix}")).await
                {
                    return file_response(name, file, Some(encoding).filter(|_| !suffix.is_empty()), request);
                }
            }
        }
        if matches!(path, "" | "join") {
            return (StatusCode::SERVICE_UNAVAILABLE, Html(NOT_BUILT)).into_response();
        }
        (StatusCode::NOT_FOUND, "There is nothing here. The coordinator's page is at /.\n").into_response()
    }

    async fn read(&self, name: &str) -> Option<File> {
        match self {
            Self::Embedded(files) => files.get(name).cloned(),
            Self::Directory(directory) => Some(File::new(tokio::fs::read(directory.join(name)).await.ok()?.into())),
        }
    }
}

/// Leaves out hidden files, and every way of naming a parent directory.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c))
}

fn items(request: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    request
        .get_all(name)
        .into_iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(','))
        .map(str::trim)
}

fn accepts(request: &HeaderMap, encoding: &str) -> bool {
    items(request, header::ACCEPT_ENCODING).any(|item| {
        let (name, weight) = item.split_once(';').unwrap_or((item, ""));
        name.trim() == encoding && weight.trim().strip_prefix("q=").and_then(|q| q.parse().ok()) != Some(0.0_f32)
    })
}

fn file_response(name: &str, file: File, encoding: Option<&'static str>, request: &HeaderMap) -> Response {
    let tag = format!("\"{:.22}\"", file.hash);
    let is_cached = items(request, header::IF_NONE_MATCH).any(|item| item.trim_start_matches("W/") == tag);
    let headers = [
        (header::CONTENT_TYPE, content_type(name)),
        (header::CACHE_CONTROL, if has_hash(name) { "public, max-age=31536000, immutable" } else { "no-cache" }),
        (header::ETAG, &tag),
        (header::VARY, "Accept-Encoding"),
        // Apps on other origins import the library from here.
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    ];
    if is_cached {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    let mut response = (headers, file.bytes).into_response();
    if let Some(encoding) = encoding {
        response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static(encoding));
    }
    response
}

/// Whether the name ends in the bundler's hash of the contents, as `chunk-7QXK2MZA.js` does.
fn has_hash(name: &str) -> bool {
    let hash = name.rsplit_once('.').and_then(|(stem, _)| stem.rsplit_once('-')).map_or("", |(_, hash)| hash);
    hash.len() == 8 && hash.bytes().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js" | "mjs") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("txt" | "wgsl") => "text/plain; charset=utf-8",
        Some("json" | "map") => "application/json",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        Some("ico") => "image/x-icon",
        Some("woff2") => "font/woff2",
        _ => "application/octet-stream",
    }
}
