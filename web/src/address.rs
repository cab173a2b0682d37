//! Addresses as Go programs write them.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};

/// Splits `HOST:PORT`. The host may be empty, and any host may be in brackets.
pub fn split_host_and_port(address: &str) -> Result<(&str, u16), String> {
    let invalid = || format!("{address:?} is not HOST:PORT, such as 127.0.0.1:8099 or :8099");
    let (host, port) = address.trim().rsplit_once(':').ok_or_else(invalid)?;
    let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_host =
        |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:%".contains(&byte));
    match (bare.unwrap_or(host), port.parse()) {
        (host, Ok(port)) if is_host(host) && (bare.is_some() || !host.contains(':')) => Ok((host, port)),
        _ => Err(invalid()),
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_address_is_split() {
        assert_eq!(split_host_and_port(":8099"), Ok(("", 8099)));
        assert_eq!(split_host_and_port("headroom.svc:1"), Ok(("headroom.svc", 1)));
        assert_eq!(split_host_and_port("[::1]:8099"), Ok(("::1", 8099)));
        assert_eq!(split_host_and_port("[127.0.0.1]:8099"), Ok(("127.0.0.1", 8099)));
        for invalid in ["8099", "::1:8099", "host:", "host:70000", "https://host:1", "a b:1"] {
            assert!(split_host_and_port(invalid).is_err(), "{invalid}");
        }
    }
}
