//! A shader job's sources, by the names of their bindings.

use std::{collections::BTreeMap, sync::Arc};

use tabswarm_kernel::{Bind, Data, Supply};
use tabswarm_protocol::SwarmError;

use crate::{
    MakePart, Source,
    resident::Resident,
    source::{Held, Stock},
    work::Supplied,
};

#[derive(Default)]
pub(super) struct Inputs {
    pub makers: BTreeMap<String, MakePart>,
    stored: BTreeMap<String, Held>,
    on_device: BTreeMap<String, Arc<Resident>>,
}

impl Inputs {
    /// With the bindings as `kernel` takes them. Input buffers on the device are left there, if it `may_leave` them.
    pub async fn gather(
        bindings: &BTreeMap<String, Bind<Source>>,
        stock: &Stock,
        may_leave: bool,
    ) -> Result<(Self, BTreeMap<String, Bind>), SwarmError> {
        let (mut inputs, mut laid_out) = (Self::default(), BTreeMap::new());
        for (name, bind) in bindings {
            let may_leave = may_leave && matches!(bind, Bind::Whole(_) | Bind::Split(..));
            let data = match bind.source() {
                Some(source) => Some(inputs.add(name, source, stock, may_leave).await?),
                None => None,
            };
            laid_out.insert(name.clone(), bind.clone().map(|_| data.expect("it has a source")));
        }
        Ok((inputs, laid_out))
    }

    pub fn has_any_on_device(&self) -> bool {
        !self.on_device.is_empty()
    }

    pub async fn supplied(&mut self, supply: &Supply, stock: &Stock) -> Supplied {
        if let Some(resident) = self.on_device.remove(&supply.name) {
            return Supplied::OnDevice(resident);
        }
        let plain = || Held::Plain(supply.bytes.clone().unwrap_or_default());
        stock.chunked(self.stored.remove(&supply.name).unwrap_or_else(plain)).await
    }

    async fn add(&mut self, name: &str, source: &Source, stock: &Stock, may_leave: bool) -> Result<Data, SwarmError> {
        if let Source::Parts { len, make } = source {
            self.makers.insert(name.to_owned(), make.clone());
            return Ok(Data::OnDemand { len: *len });
        }
        if let Some(resident) = stock.resident(source).filter(|_| may_leave) {
            self.on_device.insert(name.to_owned(), resident.clone());
            return Ok(Data::OnDevice { len_bytes: resident.array.len_bytes });
        }
        let held = stock.fetch(source).await?;
        let data = source.data(&held);
        if let Held::Stored(_) = held {
            self.stored.insert(name.to_owned(), held);
        }
        Ok(data)
    }
}
