//! The operations over buffer handles. None implies another, so data moves only when it is asked to.

pub(crate) mod dispatch;
pub(crate) mod non_finite;
pub(crate) mod readback;
pub(crate) mod upload;
