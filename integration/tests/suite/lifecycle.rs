//! Starting and stopping: config files, snapshots, the demo and SIGTERM.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use headroom_integration::*;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::sample;

/// Runs a command to its end, and returns its exit code and output.
async fn run(command: &mut Command) -> Result<(Option<i32>, String)> {
    let scratch = Scratch::new()?;
    let process = Process::spawn(command, &scratch.path().join("output"))?;
    Ok((process.exited().await?.code(), process.output()))
}

#[tokio::test]
async fn crds_prints_the_definitions_that_the_tests_run_on() -> Result<()> {
    let (code, output) = run(headroom_command()?.arg("crds")).await?;
    assert_eq!(code, Some(0));
    assert_eq!(
        Value::from(definitions::parse_yaml(&output)?),
        json!(headroom_cluster::resources::definitions())
    );
    Ok(())
}

#[tokio::test]
async fn the_demo_needs_no_cluster_and_tells_each_pod_s_fate() -> Result<()> {
    let (code, output) = run(headroom_command()?.args(["demo", "--once"])).await?;
    assert_eq!(code, Some(0), "{output}");
    for fate in ["goes to", "stays Pending", "does not have enough space"] {
        assert!(output.contains(fate), "no {fate:?} in: {output}");
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_setting_exits_1_and_is_named() -> Result<()> {
    let settings = [
        ("listen", json!("nowhere")),
        ("health-probe-bind-address", json!("127.0.0.1:99999")),
        ("default-divisor", json!("many")),
        ("log-level", json!("loud")),
        ("cert-file", json!("/nonexistent/tls.crt")),
        ("strategy", json!("random")),
        ("spare", json!("10 gigabytes")),
        ("thin-usage-limit", json!("most")),
        ("max-staleness", json!("soon")),
        ("client-ca-file", json!("/nonexistent/ca.crt")),
        ("drivers", json!({"topolvm.io": true})),
    ];
    let launch = || Headroom::on_snapshot(sample::cluster(&[10]));
    let launches = settings.map(|(key, value)| (key, launch().config(json!({key: value}))));
    for (name, launch) in launches.into_iter().chain([("LOG_LEVEL", launch().env("LOG_LEVEL", "loud"))]) {
        let headroom = launch.quiet().spawn()?;
        assert_eq!(headroom.process.exited().await.context(name)?.code(), Some(1), "{name}");
        let output = headroom.process.output();
        assert!(output.contains(name), "{name} is not named in: {output}");
    }
    Ok(())
}

#[tokio::test]
async fn an_unreadable_config_file_exits_1_and_is_named() -> Result<()> {
    let scratch = Scratch::new()?;
    for path in [scratch.write("broken.yaml", "listen: [")?, scratch.path().join("absent.yaml")] {
        let (code, output) = run(headroom_command()?.arg("--config").arg(&path)).await?;
        assert_eq!(code, Some(1), "{output}");
        assert!(output.contains(path.to_str().context("not UTF-8")?), "{output}");
    }
    Ok(())
}

#[tokio::test]
async fn the_original_s_command_line_config_and_environment_work_unchanged() -> Result<()> {
    let scene = Scene::shared("drop-in").await?;
    let nodes = scene.add_groups(&[100 * GI]).await?;
    scene.cluster.create(&scene.claim("huge", 500 * GI)).await?;
    let (scratch, authority, port, probe_port) =
        (Scratch::new()?, Authority::new()?, free_port()?, free_port()?);
    authority.write_secret(&authority.loopback()?, scratch.path())?;
    let config = format!(
        "\u{feff}# saved on Windows\r\nlisten: \"127.0.0.1:{port}\"\r\n\
         health-probe-bind-address: \"127.0.0.1:{probe_port}\"\r\n\
         default-divisor: 0.1\r\nlog-level: \"2\"\r\ncert-file: tls.crt\r\nkey-file: tls.key\r\nunknown-key: 1\r\n"
    );
    scratch.write("config.yaml", config)?;
    let mut command = headroom_command()?;
    command.arg("--config=config.yaml").current_dir(scratch.path());
    command.env("KUBECONFIG", scene.plane.kubeconfig_of("drop-in", &scene.name)?).env("LOG_LEVEL", "0");
    command.env("TARGET_PROVISIONERS", " , replicated.csi.storage.deckhouse.io ");
    scene
        .cluster
        .create(
            &objects::cluster_role_binding("cluster-admin", "drop-in")
                .with(json!({"metadata": {"name": "drop-in"}})),
        )
        .await?;
    let process = Process::spawn(&mut command, &scratch.path().join("log"))?;
    process.until("it is ready", async || Client::plain(probe_port).get("/readyz").await?.ok()).await?;

    let api = Client::tls(port, &authority, None)?;
    let request = reservation("a", "1m", 10 * GI, &nodes).to_string();
    assert_eq!(api.post("/v1/lvg/filter-and-score", request).await?.json()?["lvgs"][0]["score"], 10);
    let request = extender_args(&scene.pod("db", &["huge"]), &nodes).to_string();
    let answer = api.post("/scheduler/filter", request).await?.json()?;
    assert_eq!(answer["nodenames"], json!(nodes), "the local driver is not among the targets");

    process.signal(Signal::Interrupt)?;
    assert!(process.exited().await?.success());
    assert!(!process.output().contains("traceid"), "LOG_LEVEL=0 logs only errors: {}", process.output());
    Ok(())
}

#[tokio::test]
async fn a_kubectl_dump_is_served_like_its_cluster() -> Result<()> {
    let scene = Scene::shared("dump").await?;
    let nodes = scene.add_groups(&[10 * GI, 100 * GI]).await?;
    scene.cluster.create(&scene.claim("data", 50 * GI)).await?;
    let scratch = Scratch::new()?;
    for format in ["yaml", "json"] {
        let mut kubectl = scene.plane.command("kubectl")?;
        kubectl.args(["get", "nodes,sc,pvc,lvmvolumegroups", "--namespace", &scene.name, "--output", format]);
        let dump = tokio::process::Command::from(kubectl).output().await?;
        ensure!(dump.status.success(), "kubectl: {}", String::from_utf8_lossy(&dump.stderr));
        let headroom = Headroom::on_snapshot_file(scratch.write(format, dump.stdout)?).start().await?;
        assert_eq!(headroom.filter(&scene.pod("db", &["data"]), &nodes).await?.passed, nodes[1..]);
    }
    Ok(())
}

#[tokio::test]
async fn sigterm_lets_a_request_in_flight_finish() -> Result<()> {
    let headroom = Headroom::on_snapshot(sample::cluster(&[100])).start().await?;
    let mut idle = headroom.api.connect().await?;
    idle.send("GET", "/status", "").await?.ok()?;

    let body = reservation("late", "1m", GI, &["n0"]).to_string();
    let head = format!(
        "POST /v1/lvg/filter-and-score HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = headroom.api.tls_stream().await?;
    stream.write_all(head.as_bytes()).await?;
    let mut interim = [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()];
    stream.read_exact(&mut interim).await?;

    headroom.process.signal(Signal::Terminate)?;
    eventually("it stops being ready", async || {
        let response = headroom.probe.get("/readyz").await?;
        ensure!(response.status == 503 && response.text.contains("stopping"), "{response:?}");
        Ok(())
    })
    .await?;
    stream.write_all(body.as_bytes()).await?;
    let mut answer = Vec::new();
    // The close may come without a TLS goodbye.
    let _ = stream.read_to_end(&mut answer).await;
    let answer = String::from_utf8(answer)?;
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains(r#""name":"n0""#), "{answer}");

    // The kubelet's SIGKILL comes after 30 s, and an idle connection must not use them up.
    let exit = within(Duration::from_secs(25), "it exits", async || {
        headroom.process.exit_status().context("it runs")
    });
    assert!(exit.await?.success());
    Ok(())
}
