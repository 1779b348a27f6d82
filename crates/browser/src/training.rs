//! Data-parallel training.

use std::rc::Rc;

use futures::lock::Mutex;
use js_sys::{Object, Promise};
use tabswarm::{DataParallel, Element, SwarmError, Update};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use crate::{
    array::{copy_in, wrap},
    fields::Fields,
    job::JobContext,
    js::{self, OrThrow, invalid},
    request,
    swarm::SwarmHandle,
};

/// Steps take turns, in the order of their calls.
#[wasm_bindgen]
pub struct TrainerHandle(Rc<Mutex<DataParallel>>);

#[wasm_bindgen]
impl SwarmHandle {
    #[wasm_bindgen(js_name = dataParallel)]
    pub fn data_parallel(&self, parameters: JsValue, options: JsValue) -> Promise {
        let (swarm, parameters) = (self.swarm(), copy_in(&parameters));
        let start = async move {
            let parameters = parameters.ok().filter(|array| array.element == Element::F32);
            let parameters = parameters.ok_or_else(|| invalid("the parameters must be a Float32Array"))?;
            let mut fields = Fields::new("the options", &options)?;
            let state: Vec<String> = fields.optional("state")?.unwrap_or_default();
            fields.finish()?;
            swarm.data_parallel(&parameters.to_vec(), &state.iter().map(String::as_str).collect::<Vec<_>>()).await
        };
        future_to_promise(async move { Ok(TrainerHandle(Rc::new(Mutex::new(start.await.or_throw()?))).into()) })
    }
}

#[wasm_bindgen]
impl TrainerHandle {
    pub fn parameters(&self) -> Promise {
        let trainer = self.0.clone();
        future_to_promise(async move { Ok(wrap(trainer.lock().await.parameters().clone())) })
    }

    pub fn step(&self, batch: JsValue, update: JsValue) -> Promise {
        let (trainer, context) = (self.0.clone(), JobContext::default());
        let given = request::run(&batch, &context).and_then(|batch| Ok((batch, read_update(&update, &context)?)));
        future_to_promise(async move {
            let (batch, update) = given.or_throw()?;
            let result = trainer.lock().await.step(batch, update).await;
            context.present_result(result).await
        })
    }
}

fn read_update(update: &JsValue, context: &JobContext) -> Result<Update, SwarmError> {
    let mut fields = Fields::new("the update", update)?;
    if fields.raw("wgsl").is_none() {
        let rate = fields.required("learningRate")?;
        return fields.finish().map(|()| Update::Descent(rate));
    }
    // The trainer sets the grid.
    let with_grid = Object::assign(js::object([("items", 1.into())]).unchecked_ref::<Object>(), update.unchecked_ref());
    request::run(&with_grid, context).map(|run| Update::Kernel(Box::new(run)))
}
