//! Signaling, relay and pages for tabswarm.
