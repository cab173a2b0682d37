use anyhow::Result;
use headroom_integration::*;
use serde_json::{Value, json};

use super::watch::Watch;
use crate::mock::Mock;

fn pod(uid: &str, restarts: i32, state: &str) -> Value {
    let status = json!({"name": "main", "restartCount": restarts, "state": {state: {}}});
    objects::namespaced("v1", "Pod", "shop", "db").with(
        json!({"metadata": {"uid": uid, "resourceVersion": "2"}, "status": {"containerStatuses": [status]}}),
    )
}

fn list(items: &[Value]) -> String {
    json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string()
}

fn event(kind: &str, object: Value) -> String {
    format!("{}\n", json!({"type": kind, "object": object}))
}

/// Log lines, each stamped with that many tenths of a second.
fn log(lines: &[(u8, &str)]) -> String {
    lines.iter().map(|(tenths, text)| format!("2026-01-01T00:00:00.{tenths}Z {text}\n")).collect()
}

#[tokio::test]
async fn a_log_is_followed_through_a_cut_a_restart_and_a_new_pod() -> Result<()> {
    let is_list = |target: &str| target.contains("/pods?") && !target.contains("watch=true");
    let mut mock =
        Mock::start(move |target| is_list(target).then(|| list(&[pod("1", 0, "running")]))).await?;
    let watch = Watch::start(&mock.kubeconfig, &["--logs", "app=db"])?;
    let mut pods = mock.next("watch=true").await?;
    assert!(pods.target.contains("/namespaces/shop/") && pods.target.contains("labelSelector=app%3Ddb"));
    pods.answer(200, "").await?;

    let mut first = mock.next("/pods/db/log").await?;
    assert!(first.target.contains("sinceSeconds="), "{}", first.target);
    first.answer(200, &log(&[(1, "one"), (2, "two")])).await?;
    drop(first);
    let unwell = json!({"kind": "Status", "status": "Failure", "code": 500, "message": "no kubelet"});
    mock.next("/pods/db/log").await?.answer(500, &unwell.to_string()).await?;
    let mut resumed = mock.next("/pods/db/log").await?;
    assert!(resumed.target.contains("sinceTime=2026-01-01T00%3A00%3A00Z"), "{}", resumed.target);
    resumed.answer(200, &log(&[(1, "one"), (2, "two"), (2, "three \x1b[31m")])).await?;

    pods.send(&event("MODIFIED", pod("1", 1, "running"))).await?;
    watch.until("three").await?;
    drop(resumed);
    let record = r#"{"level":"WARN","msg":"four","traceid":"0123456789abcdef"}"#;
    let mut restarted = mock.next("/pods/db/log").await?;
    restarted.answer(200, &log(&[(3, record)])).await?;
    watch.until("four").await?;

    let replaced = [
        ("DELETED", pod("1", 1, "running")),
        ("ADDED", pod("2", 0, "waiting")),
        ("MODIFIED", pod("2", 0, "running")),
    ];
    pods.send(&replaced.map(|(kind, pod)| event(kind, pod)).concat()).await?;
    let mut successor = mock.next("/pods/db/log").await?;
    successor.answer(200, &log(&[(1, "five")])).await?;

    let output = watch.until("five").await?;
    let lines: Vec<_> = output.lines().map(|line| &line["[00:00:00] ".len()..]).collect();
    let expected = [
        "[db] one",
        "[db] two",
        "[watch] cannot follow the log of db, and will keep trying: no kubelet",
        r"[db] three \u{1b}[31m",
        "[watch] db restarted",
        "[db] 01234567 WARN four",
        "[db] five",
    ];
    assert_eq!(lines, expected);
    Ok(())
}

#[tokio::test]
async fn a_pod_comes_with_headrooms_state_and_log_in_order_with_its_changes() -> Result<()> {
    let mut mock = Mock::start(|target| {
        let pods = json!({"name": "pods", "singularName": "", "kind": "Pod", "namespaced": true, "verbs": ["watch"]});
        Some(match target.split('?').next()? {
            _ if target.contains("watch=true") => return None,
            "/api/v1" => json!({"groupVersion": "v1", "resources": [pods]}).to_string(),
            "/apis" => json!({"groups": []}).to_string(),
            "/api/v1/services" => list(&[objects::namespaced("v1", "Service", "storage", "headroom")]),
            "/api/v1/pods" => list(&[pod("h", 0, "running").with(json!({"metadata": {"name": "headroom"}}))]),
            path if path.ends_with("/pods") => list(&[]),
            path => format!("text of {}", path.split_once("/storage/services/https:headroom:https/proxy")?.1),
        })
    })
    .await?;
    let watch = Watch::start(&mock.kubeconfig, &["pod/db"])?;
    watch.until("[extender-snapshot] /cache\n  text of /cache\n").await?;
    let (mut pods, mut logs) = (mock.next("/shop/pods?").await?, mock.next("/pods/headroom/log").await?);
    pods.answer(200, &event("ADDED", pod("1", 0, "waiting"))).await?;
    watch.until("ADDED db").await?;
    let records = [(1, r#"{"msg":"other","pod":"shop/web"}"#), (2, r#"{"msg":"placed","pod":"shop/db"}"#)];
    logs.answer(200, &log(&records)).await?;
    watch.until("placed").await?;
    pods.send(&event("DELETED", pod("1", 0, "waiting"))).await?;

    let output = watch.until("DELETED db").await?;
    let last: Vec<_> = output.lines().rev().take(3).collect();
    assert!(last[2] == "  └" && last[1].ends_with("[headroom] placed pod=shop/db"), "{output}");
    Ok(())
}

#[tokio::test]
async fn url_shows_a_services_holds_and_checks_its_certificate() -> Result<()> {
    let headroom = Headroom::on_snapshot([objects::node("n"), objects::group("vg", "n", 10 * GI, 10 * GI)])
        .start()
        .await?;
    headroom.reserve("shop/data", "5m", GI, &["vg"]).await?;
    let mut watch = headroom_command()?;
    let refused = watch.args(["watch", "--url", &headroom.url()]).output()?;
    assert!(
        String::from_utf8(refused.stderr)?.contains("--certificate-authority") && !refused.status.success()
    );
    let output =
        String::from_utf8(watch.arg("--certificate-authority").arg(headroom.ca_file()).output()?.stdout)?;
    assert!(output.contains("/status\n  ok\n") && output.contains("Reservation: shop/data"), "{output}");
    Ok(())
}

/// util-linux's `script` provides the terminal.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn colour_needs_a_terminal_and_no_no_color() -> Result<()> {
    let mock = Mock::start(|_| Some("ok".into())).await?;
    for (pipe, no_color, is_coloured) in [("", "", true), ("", "1", false), ("| cat", "", false)] {
        let mut script = tokio::process::Command::new("script");
        script.args(["-qec", &format!(r#""$HEADROOM" watch --url {} {pipe}"#, mock.url), "/dev/null"]);
        script.env("HEADROOM", headroom_binary()?).envs([
            ("NO_COLOR", no_color),
            ("TERM", "xterm"),
            ("SHELL", "/bin/sh"),
        ]);
        let output = String::from_utf8(script.stdin(std::process::Stdio::null()).output().await?.stdout)?;
        assert!(output.contains("/stat") && output.contains('\x1b') == is_coloured, "{output:?}");
    }
    Ok(())
}
