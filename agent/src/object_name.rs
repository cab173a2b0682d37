//! Names for the objects of which each node has one.

use headroom_cluster::names::MAX_NAME_BYTES;

/// `PREFIX-NODE`. One that would be too long ends in a digest, so that it stays the node's own.
pub fn of_node(prefix: &str, node: &str) -> String {
    let name = format!("{prefix}-{node}");
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let digest = hex::encode(&openssl::sha::sha256(name.as_bytes())[..8]);
    let start = &name[..name.floor_char_boundary(MAX_NAME_BYTES - digest.len() - 1)];
    format!("{}-{digest}", start.trim_end_matches(['.', '-']))
}

#[cfg(test)]
mod tests {
    use headroom_cluster::names::is_dns_subdomain;

    use super::*;

    #[test]
    fn long_names_stay_valid_and_apart() {
        assert_eq!(of_node("fast", "worker-1"), "fast-worker-1");
        let [one, other] = ["x", "y"].map(|end| of_node("set", &format!("{}{end}", "a.".repeat(126))));
        assert!(one != other && is_dns_subdomain(&one), "{one}");
        assert!(one.ends_with("-9b5ad712bcd00427"), "stored objects are found by this name: {one}");
    }
}
