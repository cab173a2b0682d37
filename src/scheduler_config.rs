//! `headroom scheduler-config`: the KubeSchedulerConfiguration for one's own control plane.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use headroom_cluster::adoption::DEFAULT_SCHEDULER;
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::{certs, connect, remote};

/// The chart puts this on its Service, to name the TLS Secret.
const SECRET_ANNOTATION: &str = "headroom.dev/tls-secret";
/// The labels of the chart's Service.
pub const SERVICE_LABELS: &str = "app.kubernetes.io/name=headroom,app.kubernetes.io/component=extender";

/// Print a KubeSchedulerConfiguration that makes kube-scheduler ask Headroom
///
/// The address and CA are read from the Helm release in the cluster, or given with --url and --certificate-authority.
/// Save the output on each control plane node, and pass it to kube-scheduler with --config.
#[derive(clap::Args)]
pub struct Args {
    /// Headroom's Service [default: the only one that the chart made in the namespace]
    #[arg(long, value_name = "NAME", conflicts_with = "url")]
    service: Option<String>,
    /// Where the scheduler reaches Headroom, as https://HOST:PORT [default: the Service's cluster IP]
    #[arg(long, requires = "certificate_authority", value_parser = base_url)]
    url: Option<String>,
    /// The CA of Headroom's certificate, for --url; it is copied into the output
    #[arg(long, value_name = "FILE", requires = "url")]
    certificate_authority: Option<PathBuf>,
    /// The scheduler's own kubeconfig; empty for a scheduler that uses its pod's account
    #[arg(long, value_name = "PATH", default_value = "/etc/kubernetes/scheduler.conf")]
    scheduler_kubeconfig: String,
    /// The name that pods ask for. Under another name, pods wait while Headroom is down
    #[arg(long, value_name = "NAME", default_value = DEFAULT_SCHEDULER)]
    scheduler_name: String,
    /// How much Headroom's scores count beside the scheduler's own
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    weight: u32,
    /// The scheduler's requests a second. At its own default of 50, it pins claims long after choosing their node
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(i32).range(1..))]
    qps: i32,
    /// How many requests the scheduler may send at once, beyond that rate
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(i32).range(1..))]
    burst: i32,
    #[command(flatten)]
    cluster: connect::Args,
}

/// How a scheduler reaches and recognises the service.
struct Endpoint {
    url: String,
    ca_pem: Vec<u8>,
    server_name: Option<String>,
}

pub async fn run(args: Args) -> Result<()> {
    let endpoint = match (&args.url, &args.certificate_authority) {
        (Some(url), Some(file)) => Endpoint { url: url.clone(), ca_pem: read_ca(file)?, server_name: None },
        _ => find_endpoint(&args).await?,
    };
    let yaml = serde_saphyr::to_string(&configuration(&args, &endpoint))?;
    Ok(io::stdout().write_all(yaml.as_bytes())?)
}

fn configuration(args: &Args, endpoint: &Endpoint) -> Value {
    let is_default = args.scheduler_name == DEFAULT_SCHEDULER;
    let mut tls = json!({"caData": openssl::base64::encode_block(&endpoint.ca_pem)});
    if let Some(name) = &endpoint.server_name {
        tls["serverName"] = json!(name);
    }
    let mut configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        // kube-scheduler ignores its --kubeconfig flag once it has --config.
        "clientConnection": {"kubeconfig": args.scheduler_kubeconfig, "qps": args.qps, "burst": args.burst},
        // A sample of the nodes may leave out the only one with room.
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": args.scheduler_name}],
        "extenders": [{
            "urlPrefix": format!("{}/scheduler", endpoint.url),
            "filterVerb": "filter",
            "prioritizeVerb": "prioritize",
            "preemptVerb": "preempt",
            "weight": args.weight,
            "nodeCacheCapable": true,
            "httpTimeout": "5s",
            // The default scheduler places Headroom's own pods, so it must work without them.
            "ignorable": is_default,
            "enableHTTPS": true,
            "tlsConfig": tls,
        }],
    });
    if !is_default {
        // With the default Lease it would compete with the default scheduler, and one of them would idle.
        configuration["leaderElection"] =
            json!({"resourceName": format!("{}-scheduler", args.scheduler_name)});
    }
    configuration
}

async fn find_endpoint(args: &Args) -> Result<Endpoint> {
    let connect::Cluster { client, namespace } = args.cluster.connect().await?;
    let services = Api::<Service>::namespaced(client.clone(), &namespace);
    let listed = services.list(&ListParams::default().labels(SERVICE_LABELS)).await;
    let mut found = listed.with_context(|| format!("cannot list the Services of {namespace}"))?.items;
    found.retain(|service| args.service.as_ref().is_none_or(|name| *name == service.name_any()));
    let names: Vec<String> = found.iter().map(Service::name_any).collect();
    ensure!(
        names.len() < 2,
        "Headroom is installed more than once; choose --service from {}",
        names.join(", ")
    );
    let service = found.first().with_context(|| {
        let named = args.service.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        format!("namespace {namespace} has no Headroom Service{named}; pass the release's namespace with -n, or use --url and --certificate-authority")
    })?;

    let name = service.name_any();
    let address = cluster_address(service).with_context(|| {
        format!("Service {name} has no cluster IP and https port; use --url and --certificate-authority")
    })?;
    let secret_name = service.annotations().get(SECRET_ANNOTATION);
    let secret_name = secret_name.with_context(|| format!("Service {name} lacks {SECRET_ANNOTATION}"))?;
    let secret = Api::<Secret>::namespaced(client, &namespace).get(secret_name).await;
    let unusable = || format!("cannot take the CA from Secret {namespace}/{secret_name}");
    let secret = secret.with_context(unusable)?;
    Ok(Endpoint {
        // A scheduler on the host's network cannot resolve the Service's name.
        url: format!("https://{address}"),
        ca_pem: certs::trust_anchor(&secret).with_context(unusable)?.to_vec(),
        server_name: Some(format!("{name}.{namespace}.svc")),
    })
}

fn cluster_address(service: &Service) -> Option<SocketAddr> {
    let spec = service.spec.as_ref()?;
    let ip: IpAddr = spec.cluster_ip.as_ref()?.parse().ok()?;
    let port = spec.ports.iter().flatten().find(|port| port.name.as_deref() == Some("https"))?;
    Some(SocketAddr::new(ip, port.port.try_into().ok()?))
}

fn read_ca(file: &Path) -> Result<Vec<u8>> {
    let pems = remote::read_certificates(file)?.into_iter().map(|certificate| certificate.to_pem());
    Ok(pems.collect::<Result<Vec<_>, _>>()?.concat())
}

fn base_url(text: &str) -> Result<String> {
    let base = text.trim_end_matches('/');
    let base = base.strip_suffix("/scheduler").unwrap_or(base);
    let host = base.strip_prefix("https://").unwrap_or_default();
    ensure!(!host.is_empty() && !host.contains([' ', '?', '#']), "expected https://HOST:PORT");
    Ok(base.into())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }

    fn printed(words: &[&str]) -> Value {
        let endpoint = Endpoint { url: "https://h:1".into(), ca_pem: b"ca".into(), server_name: None };
        configuration(&Line::parse_from([&["headroom"], words].concat()).args, &endpoint)
    }

    #[test]
    fn the_default_scheduler_works_while_headroom_is_down() {
        let configuration = printed(&[]);
        assert_eq!(configuration["extenders"][0]["ignorable"], true);
        assert_eq!(configuration.get("leaderElection"), None);
    }

    #[test]
    fn a_second_scheduler_waits_for_headroom_and_has_its_own_lease() {
        let configuration = printed(&["--scheduler-name", "storage"]);
        assert_eq!(configuration["extenders"][0]["ignorable"], false);
        assert_eq!(configuration["leaderElection"]["resourceName"], "storage-scheduler");
    }

    #[test]
    fn the_schedulers_rate_is_raised_and_can_be_set() {
        let connection = &printed(&["--burst", "9000"])["clientConnection"];
        assert_eq!((&connection["qps"], &connection["burst"]), (&json!(1000), &json!(9000)));
    }

    #[test]
    fn a_url_may_end_in_the_prefix_but_must_be_https() {
        for url in ["https://h:1", "https://h:1/", "https://h:1/scheduler/"] {
            assert_eq!(base_url(url).unwrap(), "https://h:1");
        }
        assert_eq!(
            base_url("https://${HOST}:1").unwrap(),
            "https://${HOST}:1",
            "the output may be a template"
        );
        for url in ["http://h:1", "h:1", "https://", "https://a b:1", "https://h:1?x"] {
            assert!(base_url(url).is_err(), "{url}");
        }
    }

    #[test]
    fn an_ipv6_cluster_ip_is_bracketed() {
        let spec = json!({"spec": {"clusterIP": "fd00::1", "ports": [{"name": "https", "port": 8099}]}});
        let address = cluster_address(&serde_json::from_value(spec).unwrap());
        assert_eq!(address.unwrap().to_string(), "[fd00::1]:8099");
    }
}
