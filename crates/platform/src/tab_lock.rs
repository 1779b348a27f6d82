//! Web Locks, which all the tabs of one origin in one browser profile share.

use futures::{
    FutureExt,
    channel::oneshot,
    future::{Either, select},
};
use js_sys::{Array, Function, Object, Promise, Reflect};
use wasm_bindgen::{JsCast, JsValue, closure::Closure};
use wasm_bindgen_futures::{JsFuture, future_to_promise};

/// Held until it is dropped, or its tab closes.
pub struct TabLock {
    _release: oneshot::Sender<()>,
}

/// What to do about a lock that another holds.
#[derive(Clone, Copy)]
pub enum IfHeld {
    Wait,
    GiveUp,
    Steal,
}

impl TabLock {
    /// Gives `None` only under [`IfHeld::GiveUp`]. Plain http on a LAN has no Web Locks, so there every request succeeds.
    pub async fn request(name: &str, if_held: IfHeld) -> Result<Option<Self>, JsValue> {
        let (release, released) = oneshot::channel();
        let lock = Self { _release: release };
        let Some(locks) = locks()? else { return Ok(Some(lock)) };
        let (tell, is_granted) = oneshot::channel();
        let hold = Closure::once_into_js(move |granted: JsValue| -> Promise {
            tell.send(!granted.is_null()).ok();
            future_to_promise(released.map(|_| Ok(JsValue::UNDEFINED)))
        });
        let options = Object::new();
        Reflect::set(&options, &"ifAvailable".into(), &matches!(if_held, IfHeld::GiveUp).into())?;
        Reflect::set(&options, &"steal".into(), &matches!(if_held, IfHeld::Steal).into())?;
        let request: Function = Reflect::get(&locks, &"request".into())?.dyn_into()?;
        let holding = request.call3(&locks, &full_name(name).into(), &options, &hold)?;
        let is_granted = match select(is_granted, JsFuture::from(holding.unchecked_into::<Promise>())).await {
            Either::Left((is_granted, _)) => is_granted == Ok(true),
            Either::Right((refusal, _)) => refusal.map(|_| false)?,
        };
        Ok(is_granted.then_some(lock))
    }

    /// Whether any tab is waiting for the lock.
    pub async fn is_awaited(name: &str) -> Result<bool, JsValue> {
        let Some(locks) = locks()? else { return Ok(false) };
        let query: Function = Reflect::get(&locks, &"query".into())?.dyn_into()?;
        let state = JsFuture::from(query.call0(&locks)?.unchecked_into::<Promise>()).await?;
        let pending: Array = Reflect::get(&state, &"pending".into())?.dyn_into()?;
        let name = full_name(name);
        Ok(pending.iter().any(|request| Reflect::get(&request, &"name".into()).is_ok_and(|found| found == name)))
    }
}

fn locks() -> Result<Option<JsValue>, JsValue> {
    let locks = Reflect::get(&gloo::utils::window().navigator(), &"locks".into())?;
    Ok((!locks.is_undefined()).then_some(locks))
}

fn full_name(name: &str) -> String {
    format!("tabswarm:{name}")
}
