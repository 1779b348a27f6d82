//! A store in the origin's IndexedDB, whose claims are Web Locks.

use bytes::Bytes;
use futures::{
    FutureExt,
    channel::oneshot,
    future::{Either, select},
};
use gloo::events::EventListener;
use js_sys::{Array, Function, Promise};
use send_wrapper::SendWrapper;
use tabswarm::{
    ErrorCode, SwarmError,
    store::{Claim, Store, Stored},
};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, future_to_promise};
use web_sys::{EventTarget, IdbDatabase, IdbObjectStore, IdbRequest, IdbTransactionMode};

use crate::js::{self, JsResult, get};

const DATABASE: &str = "tabswarm";
const DATABASE_VERSION: u32 = 1;
const TABLE: &str = "records";

pub struct BrowserStore;

impl Store for BrowserStore {
    fn load<'a>(&'a self, name: &'a str) -> Stored<'a, Option<Bytes>> {
        let loading = stored(
            transact(IdbTransactionMode::Readonly, |table| table.get(&name.into()))
                .map(|found| found.map(|value| js::bytes(&value))),
        );
        loading.map(Result::flatten).boxed()
    }

    fn save<'a>(&'a self, name: &'a str, bytes: Bytes) -> Stored<'a, ()> {
        stored(async move {
            let copy = js::copy_out(&bytes).await;
            transact(IdbTransactionMode::Readwrite, |table| table.put_with_key(&copy, &name.into())).await.map(drop)
        })
    }

    fn delete<'a>(&'a self, name: &'a str) -> Stored<'a, ()> {
        stored(
            async move { transact(IdbTransactionMode::Readwrite, |table| table.delete(&name.into())).await.map(drop) },
        )
    }

    fn names(&self) -> Stored<'_, Vec<String>> {
        stored(async {
            let names = transact(IdbTransactionMode::Readonly, IdbObjectStore::get_all_keys).await?;
            Ok(Array::from(&names).iter().filter_map(|name| name.as_string()).collect())
        })
    }

    fn claim<'a>(&'a self, name: &'a str) -> Stored<'a, Option<Claim>> {
        stored(async move {
            let (claim, released) = oneshot::channel::<()>();
            let locks = get(&gloo::utils::window().navigator(), "locks");
            // Plain http on a LAN has no Web Locks. The server still refuses a second coordinator.
            if locks.is_undefined() {
                return Ok(Some(Box::new(claim) as Claim));
            }
            let (tell, is_granted) = oneshot::channel();
            let hold = Closure::once_into_js(move |lock: JsValue| -> Promise {
                tell.send(!lock.is_null()).ok();
                future_to_promise(released.map(|_| Ok(JsValue::UNDEFINED)))
            });
            let options = js::object([("ifAvailable", true.into())]);
            let request: Function = get(&locks, "request").dyn_into()?;
            let holding = request.call3(&locks, &format!("{DATABASE}:{name}").into(), &options, &hold)?;
            let is_granted = match select(is_granted, JsFuture::from(holding.unchecked_into::<Promise>())).await {
                Either::Left((is_granted, _)) => is_granted == Ok(true),
                Either::Right((refusal, _)) => refusal.map(|_| false)?,
            };
            Ok(is_granted.then(|| Box::new(claim) as Claim))
        })
    }
}

fn stored<'a, T>(work: impl Future<Output = JsResult<T>> + 'a) -> Stored<'a, T> {
    let failed = |error: JsValue| {
        let cause = ["name", "message"].map(|field| get(&error, field).as_string().unwrap_or_default()).join(": ");
        let advice = "free some disk space, and allow this site to store data";
        SwarmError::new(ErrorCode::StorageFailed, format!("the browser's storage failed ({cause}); {advice}"))
    };
    SendWrapper::new(work.map(move |result| result.map_err(failed))).boxed()
}

/// The result of one request, once its transaction has been committed.
async fn transact(mode: IdbTransactionMode, ask: impl FnOnce(&IdbObjectStore) -> JsResult<IdbRequest>) -> JsResult {
    let database = open().await?;
    let transaction = database.transaction_with_str_and_mode(TABLE, mode);
    // This takes effect when the transaction has ended.
    database.close();
    let transaction = transaction?;
    let request = ask(&transaction.object_store(TABLE)?)?;
    if succeeds(&transaction, "complete", "abort").await { request.result() } else { Err(get(&transaction, "error")) }
}

async fn open() -> JsResult<IdbDatabase> {
    let factory = gloo::utils::window().indexed_db()?.ok_or_else(|| js_sys::Error::new("there is no IndexedDB"))?;
    let opening = factory.open_with_u32(DATABASE, DATABASE_VERSION)?;
    let upgrading = opening.clone();
    let _creation = EventListener::once(&opening, "upgradeneeded", move |_| {
        // A failure here shows as a missing table at the first transaction.
        upgrading
            .result()
            .and_then(|database| database.unchecked_into::<IdbDatabase>().create_object_store(TABLE))
            .ok();
    });
    if succeeds(&opening, "success", "error").await {
        opening.result()?.dyn_into()
    } else {
        Err(get(&opening, "error"))
    }
}

/// Waits for either event, and says whether it was `success`.
async fn succeeds(target: &EventTarget, success: &'static str, failure: &'static str) -> bool {
    let [(_on_success, succeeded), (_on_failure, failed)] = [success, failure].map(|name| {
        let (tell, happened) = oneshot::channel();
        (EventListener::once(target, name, move |_| tell.send(()).unwrap_or_default()), happened)
    });
    matches!(select(succeeded, failed).await, Either::Left(_))
}
