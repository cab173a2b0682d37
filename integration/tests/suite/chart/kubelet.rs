//! Runs a pod template as a kubelet would: with its arguments, environment, volumes and account.
//!
//! Only what a container would isolate is changed. Mount paths move into a scratch folder, and
//! container ports become free ports on loopback.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use headroom_integration::*;
use kube::api::PostParams;
use openssl::base64::decode_block;
use serde_json::{Value, json};

use super::json::{items, text};

/// The namespace in which a pod runs, and whose objects it mounts.
pub struct Namespace<'a> {
    pub plane: &'a ControlPlane,
    pub cluster: &'a Cluster,
    pub name: &'a str,
}

impl Namespace<'_> {
    pub async fn get(&self, api_version: &str, kind: &str, name: &str) -> Result<Value> {
        self.cluster.get(&objects::namespaced(api_version, kind, self.name, name)).await
    }
}

pub struct Pod {
    pub process: Process,
    container: Value,
    /// By the name of the container port.
    ports: Vec<(String, u16)>,
    /// Signs for a program that would sign for itself, so that its probes can be called.
    authority: Authority,
    volumes: Value,
    root: Scratch,
}

/// Text replacements that stand in for the container's file system and network.
struct Rewrites(Vec<(String, String)>);

impl Rewrites {
    fn apply(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }
}

impl Pod {
    /// `routes` stands in for cluster DNS: each is a `HOST:PORT` and the loopback port that serves it.
    pub async fn start(
        namespace: &Namespace<'_>,
        template: &Value,
        routes: &[(String, u16)],
    ) -> Result<Self> {
        admit(namespace, template).await?;
        let (spec, root) = (&template["spec"], Scratch::new()?);
        let container = spec["containers"][0].clone();
        let mut rewrites =
            Rewrites(routes.iter().map(|(from, port)| (from.clone(), format!("127.0.0.1:{port}"))).collect());
        let mut ports = Vec::new();
        for port in items(&container["ports"]) {
            let (inner, outer) = (&port["containerPort"], free_port()?);
            rewrites.0.push((format!(" :{inner}\n"), format!(" 127.0.0.1:{outer}\n")));
            rewrites.0.push((format!("]:{inner}"), format!("]:{outer}")));
            ports.push((text(&port["name"]).to_owned(), outer));
        }
        for mount in items(&container["volumeMounts"]) {
            let folder = root.path().join(text(&mount["name"]));
            rewrites.0.push((text(&mount["mountPath"]).into(), folder.to_string_lossy().into()));
        }
        for volume in items(&spec["volumes"]) {
            fs::create_dir(root.path().join(text(&volume["name"])))?;
            for (file, content) in files_of(namespace, volume).await? {
                root.write(&format!("{}/{file}", text(&volume["name"])), rewrites.apply(&content))?;
            }
        }

        let kubeconfig = account_kubeconfig(namespace, text(&spec["serviceAccountName"]), &root).await?;
        let authority = Authority::new()?;
        let mut command = match text(&container["command"][0]) {
            "" => headroom_command()?,
            "kube-scheduler" => scheduler_command(&root, &kubeconfig, &authority, ports[0].1)?,
            other => bail!("no stand-in for {other}"),
        };
        command.env("KUBECONFIG", kubeconfig);
        for variable in items(&container["env"]) {
            let (name, value) = (
                text(&variable["name"]),
                match text(&variable["valueFrom"]["fieldRef"]["fieldPath"]) {
                    "" => rewrites.apply(text(&variable["value"])),
                    "status.podIP" => "127.0.0.1".into(),
                    other => bail!("no stand-in for {other}"),
                },
            );
            command.env(name, &value);
            rewrites.0.push((format!("$({name})"), value));
        }
        command.args(items(&container["args"]).map(|arg| rewrites.apply(text(arg))));
        let process = Process::spawn(&mut command, &root.path().join("log"))?;
        Ok(Self { process, container, ports, authority, volumes: spec["volumes"].clone(), root })
    }

    /// Brings the files of mounted Secrets up to date, as a kubelet does within a minute of a change.
    pub async fn refresh_secrets(&self, namespace: &Namespace<'_>) -> Result<()> {
        for volume in items(&self.volumes).filter(|volume| volume["secret"].is_object()) {
            for (file, content) in files_of(namespace, volume).await? {
                self.root.write(&format!("{}/{file}", text(&volume["name"])), content)?;
            }
        }
        Ok(())
    }

    pub fn port(&self, name: &str) -> Result<u16> {
        let found = self.ports.iter().find(|(known, _)| known == name);
        Ok(found.with_context(|| format!("the container has no port {name:?}"))?.1)
    }

    pub async fn until_probes_pass(&self) -> Result<()> {
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let call = &self.container[probe]["httpGet"];
            let port = self.port(text(&call["port"]))?;
            let client = match text(&call["scheme"]) {
                "HTTPS" => Client::tls(port, &self.authority, None)?,
                _ => Client::plain(port),
            };
            self.process.until(probe, async || client.get(text(&call["path"])).await?.ok()).await?;
        }
        Ok(())
    }
}

impl Drop for Pod {
    /// The harness shows this for a test that fails.
    fn drop(&mut self) {
        eprintln!("--- the last of {}'s log ---\n{}", self.container["name"], self.process.tail(15));
    }
}

/// Has the API server judge the pod by its namespace's security level.
async fn admit(namespace: &Namespace<'_>, template: &Value) -> Result<()> {
    let pod = serde_json::from_value(
        objects::object("v1", "Pod", "trial").with(json!({"spec": template["spec"]})),
    )?;
    let trial = PostParams { dry_run: true, ..Default::default() };
    namespace.cluster.api("v1", "Pod", Some(namespace.name)).create(&trial, &pod).await?;
    ensure!(template["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"] == true);
    Ok(())
}

async fn files_of(namespace: &Namespace<'_>, volume: &Value) -> Result<Vec<(String, String)>> {
    if let Some(name) = volume["configMap"]["name"].as_str() {
        let data = namespace.get("v1", "ConfigMap", name).await?["data"].take();
        return Ok(data
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, it)| (key.clone(), text(it).into()))
            .collect());
    }
    let secret = namespace.get("v1", "Secret", text(&volume["secret"]["secretName"])).await?;
    let file = |item: &Value| {
        let encoded = secret["data"][text(&item["key"])].as_str().with_context(|| format!("no {item}"))?;
        Ok((text(&item["path"]).into(), String::from_utf8(decode_block(encoded)?)?))
    };
    items(&volume["secret"]["items"]).map(file).collect()
}

/// A kubeconfig with a real token of the service account.
async fn account_kubeconfig(namespace: &Namespace<'_>, account: &str, root: &Scratch) -> Result<PathBuf> {
    let accounts = namespace.cluster.api("v1", "ServiceAccount", Some(namespace.name));
    let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
    let granted: Value =
        accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
    let mut config: Value = serde_json::from_slice(&fs::read(namespace.plane.kubeconfig())?)?;
    config["users"][0]["user"] = json!({"token": granted["status"]["token"]});
    config["contexts"][0]["context"]["namespace"] = json!(namespace.name);
    root.write("kubeconfig", config.to_string())
}

fn scheduler_command(
    root: &Scratch,
    kubeconfig: &std::path::Path,
    authority: &Authority,
    port: u16,
) -> Result<Command> {
    // Outside a pod, kube-scheduler takes credentials from its configuration only.
    let config = fs::read_to_string(root.path().join("config/config.yaml"))?;
    let credentials = json!({"clientConnection": {"kubeconfig": kubeconfig}});
    let config = definitions::parse_yaml(&config)?.remove(0).with(credentials);
    root.write("config/config.yaml", config.to_string())?;
    authority.write_secret(&authority.loopback()?, root.path())?;
    let mut command = Command::new(program("kube-scheduler")?);
    command.current_dir(root.path()).arg(format!("--secure-port={port}"));
    command.args(["--bind-address=127.0.0.1", "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"]);
    Ok(command)
}
