//! Pages, headers and HTTPS.

use std::{fs, path::Path, sync::Arc};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use tabswarm_protocol::Hash;
use tabswarm_server::{Config, Server};
use tempfile::{TempDir, tempdir};
use tokio::net::TcpStream;

use crate::support::*;

/// A server whose site holds these files, each containing its own name.
async fn serve(names: &[&str]) -> (Server, TempDir) {
    let folder = tempdir().unwrap();
    let site = folder.path().join("site");
    fs::create_dir(&site).unwrap();
    names.iter().for_each(|name| fs::write(site.join(name), name).unwrap());
    (start(Config { site: Some(site), ..Config::default() }).await, folder)
}

#[tokio::test]
async fn pages_come_with_a_strict_policy() {
    let (server, _folder) = serve(&["index.html", "join.html"]).await;
    for (path, file) in [("/", "index.html"), ("/join", "join.html"), ("/join?x=1", "join.html")] {
        let reply = get(&server, path, "").await;
        assert_eq!((reply.status, reply.body.as_str()), (200, file));
        assert_eq!(reply.header("content-type"), Some("text/html; charset=utf-8"));
        let policy = reply.header("content-security-policy").unwrap();
        assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
        assert!(!policy.contains("'unsafe-"));
    }
    assert_eq!(get(&server, "/healthz", "").await.body, "ok\n");
}

#[tokio::test]
async fn files_are_compressed_as_the_client_allows() {
    let (server, _folder) = serve(&["a.wasm", "a.wasm.br", "a.wasm.gz", "b.js"]).await;
    for (path, accepted, file, encoding) in [
        ("/a.wasm", "gzip, deflate, br", "a.wasm.br", Some("br")),
        ("/a.wasm", "br;q=0, gzip;q=0.5", "a.wasm.gz", Some("gzip")),
        ("/a.wasm", "zstd", "a.wasm", None),
        ("/b.js", "br", "b.js", None),
    ] {
        let reply = get(&server, path, &format!("Accept-Encoding: {accepted}\r\n")).await;
        assert_eq!((reply.body.as_str(), reply.header("content-encoding")), (file, encoding));
        assert_eq!(reply.header("access-control-allow-origin"), Some("*"));
        assert_eq!(reply.header("content-type") == Some("application/wasm"), path == "/a.wasm");
    }
}

#[tokio::test]
async fn files_are_cached_until_they_change() {
    let (server, folder) = serve(&["tabswarm.js", "chunk-7QXK2MZA.js"]).await;
    assert!(get(&server, "/chunk-7QXK2MZA.js", "").await.header("cache-control").unwrap().contains("immutable"));

    let first = get(&server, "/tabswarm.js", "").await;
    assert_eq!(first.header("cache-control"), Some("no-cache"));
    let condition = format!("If-None-Match: {}\r\n", first.header("etag").unwrap());
    assert_eq!(get(&server, "/tabswarm.js", &condition).await.status, 304);
    fs::write(folder.path().join("site/tabswarm.js"), "new").unwrap();
    assert_eq!(get(&server, "/tabswarm.js", &condition).await.body, "new");
}

#[tokio::test]
async fn nothing_outside_the_site_is_served() {
    let (server, folder) = serve(&["../outside.txt", ".hidden"]).await;
    let absolute = format!("/{}", folder.path().join("outside.txt").display());
    for path in ["/../outside.txt", "/%2e%2e/outside.txt", "/..%2foutside.txt", "/.hidden", &absolute, "/absent"] {
        assert_eq!(get(&server, path, "").await.status, 404, "{path}");
    }
}

#[tokio::test]
async fn a_server_without_pages_says_how_to_build_them() {
    let (server, _folder) = serve(&[]).await;
    let reply = get(&server, "/join", "").await;
    assert!(reply.status == 503 && reply.body.contains("npm run build:site"));
}

/// Fetches `/healthz`, trusting only the certificate in `pem`.
async fn get_securely(server: &Server, pem: &Path) -> Reply {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(pem).unwrap()).unwrap();
    #[allow(deprecated, reason = "the server is built with ring")]
    let config = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config.with_no_client_auth()));
    let stream = TcpStream::connect(server.address()).await.unwrap();
    get_over(connector.connect("localhost".try_into().unwrap(), stream).await.unwrap(), "/healthz", "").await
}

#[tokio::test]
async fn a_generated_certificate_is_kept_and_private() {
    let folder = tempdir().unwrap();
    let config = Config { self_signed: true, state_dir: Some(folder.path().join("new")), ..Config::default() };
    let pem = folder.path().join("new/self-signed.pem");
    let first = start(config.clone()).await;
    assert_eq!(first.certificate(), Some(Hash::of(&CertificateDer::from_pem_file(&pem).unwrap())));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&fs::metadata(&pem).unwrap().permissions()) & 0o777, 0o600);

    let given = Config { cert: Some(pem.clone()), key: Some(pem.clone()), ..Config::default() };
    for server in [start(config).await, start(given).await] {
        assert_eq!(server.certificate(), first.certificate());
        assert_eq!(get_securely(&server, &pem).await.body, "ok\n");
        assert_eq!(get(&server, "/join", "").await.header("location"), Some("https://swarm.test:8/join"));
    }
}
