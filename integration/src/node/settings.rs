//! The files that make the system a node of one cluster.

use std::fs;

use anyhow::Result;
use serde_json::json;

use super::{API_ADDRESS, NODE, NODE_ADDRESS, images};
use crate::control_plane::ControlPlane;

/// What the console shows once the node takes commands.
pub const READY: &str = "The node is ready";
/// dnsmasq stands in for CoreDNS, and serves the names in this folder's files.
pub const HOSTS_FOLDER: &str = "/etc/cluster-hosts";
const POD_NETWORK: &str = "10.244.0.0/24";
const POD_GATEWAY: &str = "10.244.0.1";

/// Each file's path and content.
pub fn files(plane: &ControlPlane, kubelet_port: u16) -> Result<Vec<(String, String)>> {
    let url = format!("https://{API_ADDRESS}:{}", plane.port());
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": kubelet_port,
        "clusterDNS": [POD_GATEWAY],
        "volumeStatsAggPeriod": "15s",
        "clusterDomain": "cluster.local",
        "authentication": {"x509": {"clientCAFile": "/etc/node/ca.crt"}},
        "authorization": {"mode": "AlwaysAllow"},
    });
    let addresses = json!({"type": "host-local", "subnet": POD_NETWORK, "dataDir": "/run/pod-addresses"});
    let bridge = json!({"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": addresses});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
    let containerd = format!(
        r#"version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{}"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", base_runtime_spec = "/run/container.json" }}
"#,
        images::reference("pause")
    );
    let node_user = format!("system:node:{NODE}");
    let files = [
        ("etc/passwd", "root:x:0:0::/root:/bin/sh\n".into()),
        ("etc/group", "root:x:0:\ndisk:x:6:\n".into()),
        ("etc/machine-id", "0123456789abcdef0123456789abcdef\n".into()),
        ("etc/hostname", NODE.into()),
        ("etc/hosts", format!("127.0.0.1 localhost\n{NODE_ADDRESS} {NODE}\n")),
        ("etc/resolv.conf", String::new()),
        ("etc/cluster-hosts/services", String::new()),
        ("etc/containerd/config.toml", containerd),
        ("etc/cni/net.d/pods.conflist", network.to_string()),
        ("etc/node/prepare.sh", include_str!("prepare.sh").into()),
        ("etc/node/ca.crt", fs::read_to_string(plane.ca_file())?),
        ("etc/node/kubelet.json", kubelet.to_string()),
        ("etc/node/kubelet.kubeconfig", plane.kubeconfig_at(&url, &node_user, Some("system:nodes"))?),
        ("etc/node/proxy.kubeconfig", plane.kubeconfig_at(&url, "system:kube-proxy", None)?),
    ];
    Ok(files.into_iter().map(|(path, content)| (path.to_owned(), content)).chain(units()).collect())
}

/// systemd's units, and `node.target`, which starts them.
fn units() -> Vec<(String, String)> {
    let once = |command: &str| format!("Type=oneshot\nRemainAfterExit=yes\nExecStart={command}");
    let always = |command: &str| format!("Restart=always\nRestartSec=2\nExecStart={command}");
    let announce = format!("\nExecStartPost=/bin/sh -c 'echo {READY} >/dev/console'");
    // With an external cloud provider, the kubelet leaves the Node's addresses as they are.
    let kubelet = format!(
        "/opt/programs/kubelet --config=/etc/node/kubelet.json --kubeconfig=/etc/node/kubelet.kubeconfig \
         --cloud-provider=external --node-ip={NODE_ADDRESS}"
    );
    let proxy = format!(
        "/opt/programs/kube-proxy --kubeconfig=/etc/node/proxy.kubeconfig --cluster-cidr={POD_NETWORK}"
    );
    let dns =
        format!("/usr/sbin/dnsmasq -k -u root -g root --no-resolv --local=/#/ --hostsdir={HOSTS_FOLDER}");
    let import = once("/usr/bin/ctr --namespace k8s.io images import /opt/images.tar");
    let services = [
        ("prepare", "Before=containerd.service", once("/bin/sh /etc/node/prepare.sh")),
        ("shell", "After=prepare.service", always("/bin/busybox nc -ll -p 23 -e /bin/sh") + &announce),
        ("dns", "After=prepare.service", always(&dns)),
        (
            "images",
            "After=containerd.service\nConditionPathExists=/opt/images.tar",
            import + "\nExecStartPost=/bin/rm /opt/images.tar",
        ),
        ("kubelet", "After=containerd.service images.service", always(&kubelet)),
        ("kube-proxy", "After=prepare.service", always(&proxy)),
    ];
    let wanted = services.each_ref().map(|(name, ..)| format!("{name}.service")).join(" ");
    let target = format!(
        "[Unit]\nRequires=basic.target\nWants=containerd.service dm-event.socket lvm2-monitor.service {wanted}\n"
    );
    let units = services.into_iter().map(|(name, order, run)| {
        (format!("{name}.service"), format!("[Unit]\n{order}\n[Service]\n{run}\n"))
    });
    units
        .chain([("node.target".into(), target)])
        .map(|(name, unit)| (format!("etc/systemd/system/{name}"), unit))
        .collect()
}
