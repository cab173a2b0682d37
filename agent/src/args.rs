//! The agent's command line.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use headroom_cluster::go_syntax::{parse_duration, split_host_and_port};
use headroom_cluster::names;

/// Longer intervals are surely a slip, and the bound keeps arithmetic on instants from overflowing.
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// The flags of `headroom agent`.
// The environment variables keep the names that Deckhouse's agent reads.
#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// The name of this node in Kubernetes
    #[arg(long, env = "NODE_NAME", value_name = "NAME", value_parser = node_name)]
    pub(crate) node: String,
    /// Words to put before every command, such as 'nsenter -t 1 -m --'. Quotes group; no shell runs
    #[arg(long, env = "COMMAND_PREFIX", value_name = "WORDS", value_parser = words)]
    pub(crate) command_prefix: Option<Words>,
    /// The lvm program, as found after the prefix
    #[arg(long, value_name = "PATH", default_value = "lvm")]
    pub(crate) lvm_program: String,
    /// The time after which a command is killed
    #[arg(long, env = "CMD_DEADLINE_DURATION", value_name = "DURATION", default_value = "60s")]
    #[arg(value_parser = interval)]
    pub(crate) command_timeout: Duration,
    /// The time between scans of disks and LVM while nothing changes
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = interval)]
    pub(crate) rescan_interval: Duration,
    /// The wait after a first failure. It doubles with each further one, up to 64 times this
    #[arg(long, env = "SCAN_INTERVAL", value_name = "DURATION", default_value = "1s")]
    #[arg(value_parser = interval)]
    pub(crate) retry_interval: Duration,
    /// How long after the agent's last sign of life its groups become NotReady
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = interval)]
    pub(crate) lease_duration: Duration,
    /// Leave LVMVolumeGroupSets, and a group's phase and Ready condition, to Deckhouse's central controller
    #[arg(long, env = "EXTERNAL_CONTROLLER")]
    pub(crate) external_controller: bool,
    /// The machine ID to put in BlockDevices [default: the node's /etc/machine-id]
    #[arg(long, env = "MACHINE_ID", value_name = "ID")]
    pub(crate) machine_id: Option<String>,
    /// Where to serve /healthz and /readyz
    #[arg(long, env = "HEALTH_PROBE_BIND_ADDRESS", value_name = "[HOST]:PORT", default_value = ":4228")]
    #[arg(value_parser = address)]
    pub(crate) health_probe_bind_address: Address,
    /// Where to serve /metrics
    #[arg(long, env = "METRICS_PORT", value_name = "[HOST]:PORT", default_value = ":4202")]
    #[arg(value_parser = address)]
    pub(crate) metrics_bind_address: Address,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Words(pub Vec<String>);

/// Socket addresses to try in turn.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address(pub Vec<SocketAddr>);

fn node_name(text: &str) -> Result<String, &'static str> {
    if names::is_dns_subdomain(text) {
        Ok(text.to_owned())
    } else {
        Err("not a node name; `kubectl get nodes` lists them")
    }
}

/// An empty prefix is refused: it is what an unset variable in `--command-prefix "$GUEST"` gives, and
/// would aim LVM at the wrong machine.
fn words(text: &str) -> Result<Words, &'static str> {
    match shlex::split(text) {
        None => Err("a quote is not closed"),
        Some(words) if words.is_empty() => Err("it is empty; leave it out to run commands directly"),
        Some(words) => Ok(Words(words)),
    }
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let value = text.parse().ok().map(Duration::from_secs).or_else(|| parse_duration(text));
    value
        .filter(|value| !value.is_zero() && *value <= LONGEST_INTERVAL)
        .ok_or("expected a duration such as 30s or 2m, above zero and at most 24h")
}

fn address(text: &str) -> Result<Address, String> {
    let (host, port) = split_host_and_port(text)?;
    if host.is_empty() {
        let everywhere = [std::net::Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
        return Ok(Address(everywhere.map(|host| SocketAddr::new(host, port)).into()));
    }
    let found = (host, port).to_socket_addrs().map_err(|error| format!("cannot resolve {host}: {error}"))?;
    Ok(Address(found.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_split_but_never_expanded() {
        let split = words(r#"run '/a dir' "$HOME" ; --"#).unwrap();
        assert_eq!(split.0, ["run", "/a dir", "$HOME", ";", "--"]);
        for bad in ["", "  ", "run 'open"] {
            assert!(words(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_interval_is_a_duration_or_bare_seconds() {
        assert_eq!(interval("30"), Ok(Duration::from_secs(30)));
        assert_eq!(interval("1m30s"), Ok(Duration::from_secs(90)));
        for bad in ["", "0", "-1s", "soon", "25h", "18446744073709551615"] {
            assert!(interval(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_address_may_omit_its_host() {
        assert_eq!(address(":80").unwrap().0[1].to_string(), "0.0.0.0:80");
        assert_eq!(address("[::1]:80").unwrap().0[0].to_string(), "[::1]:80");
        assert!(address("80").is_err());
    }
}
