//! The driver's command line.

use std::path::PathBuf;

use headroom_cluster::names;

/// The flags of `headroom csi` that the driver itself reads.
#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// The socket to listen at, as a path or as unix://PATH
    #[arg(long, env = "CSI_ENDPOINT", value_name = "SOCKET", value_parser = socket)]
    pub(crate) endpoint: PathBuf,
    /// Serve nothing: ask the driver at --endpoint whether it is ready, and exit with 0 if it is
    #[arg(long)]
    pub probe: bool,
    /// Serve the calls of the kubelet of this node, by its name in Kubernetes
    #[arg(long, value_name = "NAME", value_parser = node_name)]
    pub(crate) node: Option<String>,
    /// Words to put before every command, such as 'nsenter -t 1 -m --'. Quotes group; no shell runs
    #[arg(long, value_name = "WORDS", requires = "node", value_parser = words)]
    pub(crate) command_prefix: Option<Words>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Words(pub Vec<String>);

fn socket(text: &str) -> Result<PathBuf, &'static str> {
    match text.strip_prefix("unix://").unwrap_or(text) {
        path if path.is_empty() || path.contains("://") => Err("expected a path, or unix://PATH"),
        path => Ok(path.into()),
    }
}

fn node_name(text: &str) -> Result<String, &'static str> {
    if !names::is_dns_subdomain(text) {
        Err("not a node name; `kubectl get nodes` lists them")
    } else if !names::is_label_value(text) {
        Err("the name becomes the value of a label, so it can have at most 63 characters")
    } else {
        Ok(text.to_owned())
    }
}

/// An empty prefix is refused: it is what an unset variable gives, and would aim mkfs at the wrong machine.
fn words(text: &str) -> Result<Words, &'static str> {
    match shlex::split(text) {
        None => Err("a quote is not closed"),
        Some(words) if words.is_empty() => Err("it is empty; leave it out to run commands directly"),
        Some(words) => Ok(Words(words)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_flags_are_refused() {
        assert_eq!(socket("unix:///csi/csi.sock"), socket("/csi/csi.sock"));
        assert!(socket("tcp://127.0.0.1:80").is_err() && socket("unix://").is_err());
        assert!(node_name("worker-1.example.com").is_ok());
        assert!(node_name("$(NODE_NAME)").is_err());
        assert!(node_name(&"a".repeat(64)).unwrap_err().contains("63"));
        assert!(words(" ").is_err() && words("run 'open").is_err());
    }
}
