//! Listening on an address as Go programs write it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};

use headroom_cluster::go_syntax::split_host_and_port;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ListenError {
    #[error("{0}")]
    Malformed(String),
    #[error("cannot listen on {address}: {source}")]
    Bind { address: String, source: io::Error },
}

/// An empty host means every interface, on IPv6 too where there is any.
pub(crate) fn listen(address: &str) -> Result<TcpListener, ListenError> {
    let listener = match split_host_and_port(address).map_err(ListenError::Malformed)? {
        ("", port) => TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).or_else(|error| match error.kind() {
            io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied => Err(error),
            _ => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)),
        }),
        address => TcpListener::bind(address),
    };
    listener.map_err(|source| ListenError::Bind { address: address.into(), source })
}
