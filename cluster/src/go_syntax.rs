//! Durations and addresses as Go programs write them, since Headroom takes the flags and config of some.

use std::time::Duration;

/// Parses a Go duration such as `1m30s`. One that is negative gives zero.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // kube's parser takes a few texts that Go's does not: none at all, several signs, a last `0` with no unit.
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_go = unsigned == "0"
        || (unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.')
            && unsigned.ends_with(['s', 'm', 'h']));
    let duration: kube::core::Duration = text.parse().ok().filter(|_| is_go)?;
    Some(if duration.is_negative() { Duration::ZERO } else { duration.into() })
}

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
