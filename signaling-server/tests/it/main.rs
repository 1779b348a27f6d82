//! The real server, spoken to over real sockets on loopback.

mod access;
mod command;
mod http;
mod limits;
mod rooms;
mod support;
mod wire;
