//! Finding this machine's address on the local network, and announcing it.

use std::net::IpAddr;

use mdns_sd::{ServiceDaemon, ServiceInfo};
use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};

/// The mDNS service type under which `--lan` announces the server. It always speaks HTTPS.
pub const MDNS_SERVICE: &str = "_tabswarm._tcp.local.";

pub const HOST_NAME: &str = "tabswarm.local";

/// How the interfaces of containers, virtual machines and VPNs start. The room's other machines are not on them.
const VIRTUAL_INTERFACES: [&str; 12] =
    ["br-", "bridge", "cni", "docker", "tailscale", "tun", "utun", "vEthernet", "vboxnet", "virbr", "vmnet", "wg"];

/// The addresses at which other machines reach a server bound to `bound`, likeliest first.
pub fn addresses(bound: IpAddr) -> Vec<IpAddr> {
    if !bound.is_unspecified() {
        return if bound.is_loopback() { Vec::new() } else { vec![bound] };
    }
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.retain(|interface| !interface.is_loopback() && interface.ip().is_ipv4());
    interfaces.sort_by_key(|interface| {
        let is_virtual = VIRTUAL_INTERFACES.iter().any(|prefix| interface.name.starts_with(prefix));
        let is_private = matches!(interface.ip(), IpAddr::V4(ip) if ip.is_private());
        (!interface.is_oper_up(), is_virtual, interface.is_link_local(), !is_private)
    });
    interfaces.iter().map(if_addrs::Interface::ip).collect()
}

/// Lines that draw `url` as a QR code in a terminal, or nothing if it is too long for one.
pub fn qr_code(url: &str) -> String {
    let Ok(code) = QrCode::with_error_correction_level(url, EcLevel::L) else { return String::new() };
    // A scanner needs dark on light, whatever the terminal's theme.
    code.render::<Dense1x2>().build().lines().map(|row| format!("\x1b[30;107m{row}\x1b[0m\n")).collect()
}

/// Answers mDNS queries for [`HOST_NAME`] and for [`MDNS_SERVICE`] until it is dropped.
pub struct Announcement {
    daemon: ServiceDaemon,
    service: String,
}

impl Announcement {
    /// The address works without its announcement, so a failure is only logged.
    pub fn start(ips: &[IpAddr], port: u16) -> Option<Self> {
        if ips.is_empty() {
            return None;
        }
        let register = || {
            let host = format!("{HOST_NAME}.");
            let info = ServiceInfo::new(MDNS_SERVICE, "tabswarm", &host, ips, port, &[("path", "/")][..])?;
            let announcement = Self { daemon: ServiceDaemon::new()?, service: info.get_fullname().to_owned() };
            announcement.daemon.register(info).map(|()| announcement)
        };
        register().inspect_err(|error| tracing::warn!(%error, "cannot announce {HOST_NAME}")).ok()
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        self.daemon.unregister(&self.service).ok();
        self.daemon.shutdown().ok();
    }
}
