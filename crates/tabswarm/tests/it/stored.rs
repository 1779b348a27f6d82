//! What users have stored must open in every later release. tests/fixtures/store-1 was written by version 1.

use std::{fs, path::Path, sync::Arc};

use tabswarm::{
    ErrorCode, JoinLink, Volunteer, VolunteerOptions,
    store::{FolderStore, Store, checkpoint},
};

use crate::{ITEMS, assert_three_outputs, swarm_in, three_outputs, with_server};

fn copy_of_fixture() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store-1")).unwrap() {
        let entry = entry.unwrap();
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    folder
}

#[test]
fn a_version_1_store_gives_the_same_link_identity_and_progress() {
    with_server(async |server| {
        let folder = copy_of_fixture();
        let swarm = swarm_in(server, folder.path()).await;
        let link: JoinLink = swarm.join_url().parse().unwrap();
        assert_eq!(
            format!("{} {:?}", link.coordinator, link.secret.0),
            "X5JKOgA7kZvQXSSJhCtHsI47nIASxCcw-mYE-dfc8o8 [96, 112, 30, 241, 85, 252, 168, 125, 111, 238, 241, 139, 151, 217, 118, 30]"
        );

        // The roster lists the stored identity as removed, so this refusal shows that both were read.
        let mut options = VolunteerOptions::default();
        (options.store, options.relay_only) = (Some(Arc::new(FolderStore::new(folder.path())) as Arc<dyn Store>), true);
        let refusal = match Volunteer::join(&swarm.join_url(), options).await {
            Ok(volunteer) => volunteer.ended().await,
            Err(refusal) => refusal,
        };
        assert_eq!(refusal.code, ErrorCode::NotAdmitted);

        let mut run = three_outputs();
        run.options.checkpoint = Some("three".into());
        let done = swarm.run(run).result().await.unwrap();
        assert_three_outputs(&done.outputs);
        assert!((1..ITEMS.into()).contains(&done.report.restored_items));
        assert_eq!(checkpoint::list(&FolderStore::new(folder.path())).await.unwrap(), []);
        swarm.close().await;
    });
}

#[test]
fn a_folder_keeps_any_name_inside_itself_and_grants_it_once() {
    tabswarm_platform::block_on(async {
        let root = tempfile::tempdir().unwrap();
        let (store, name) = (FolderStore::new(root.path().join("store")), "../a/b.lock");
        store.save(name, "bytes".into()).await.unwrap();
        let claim = store.claim(name).await.unwrap();
        assert!(claim.is_some() && store.claim(name).await.unwrap().is_none());
        assert_eq!(store.names().await.unwrap(), [name]);
        assert_eq!(store.load(name).await.unwrap().unwrap(), "bytes");
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);

        let blocked = FolderStore::new(root.path().join("store/%2E%2E%2Fa%2Fb%2Elock/below"));
        assert_eq!(blocked.save(name, "bytes".into()).await.unwrap_err().code, ErrorCode::StorageFailed);
    });
}
