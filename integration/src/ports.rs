//! Free loopback ports for programs that are told their port before they start.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};

/// Below the kernel's ephemeral range, so that no outgoing connection takes a port meanwhile.
const PORTS: Range<u16> = 12_000..32_000;

/// Enough to cover the ports in use at one time, and far from the usual limit on open files.
const CLAIMS_KEPT: usize = 200;

/// A TCP port that is free on 127.0.0.1. Holding its UDP twin keeps other sandboxes off it.
pub fn free_port() -> Result<u16> {
    static CLAIMS: Mutex<VecDeque<(u16, UdpSocket)>> = Mutex::new(VecDeque::new());
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    let skipped = match claims.back() {
        Some((last, _)) => usize::from(last - PORTS.start),
        None => std::process::id() as usize * 997 % PORTS.len(),
    };
    for port in PORTS.cycle().skip(skipped).take(PORTS.len()) {
        let address = (Ipv4Addr::LOCALHOST, port);
        if let Ok(claim) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            claims.push_back((port, claim));
            if claims.len() > CLAIMS_KEPT {
                claims.pop_front();
            }
            return Ok(port);
        }
    }
    bail!("no loopback port in {PORTS:?} is free")
}
