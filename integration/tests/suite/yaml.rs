//! Manifests mean to Headroom what they mean to the real kubectl.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use headroom_cluster::dump::Dump;
use headroom_integration::*;
use serde_json::Value;

/// Each is the end of a document.
const SPELLINGS: &[&str] = &[
    "x: {a: 1, a: 2}",
    "x: {a: 1}\nx: {b: 2}",
    "x: [12e45678, 1e3, 2.0, .5, 1.10, 010, 08, 0o10, 0x1f, 0b11, 1_000, -7, +1, 1:30, 2001-01-01, 1.2.3]",
    "x: [True, FALSE, ~, Null, '', \"null\", =]",
    "x: {hostNetwork: yes, ready: Off, suspend: 'no'}",
    "x: \"b\"# note\nz: [a,# note\n  b]# note\nw: |# note\n  text",
    "x: [cat, -]",
    "x: {1: a, true: b, 1.5: c}",
    "b: &b {p: 1, q: 1}\nc: &c {p: 3}\nx: {p: 2, <<: *b, q: 2}\nz: {<<: [*c, *b]}\nw: {<<: *b, <<: *c}",
    "a: &a k\nx: {*a: 1}\nb: &a other\nz: *a",
    "x: [!custom a, !!str 1, !!int \"3\", !!timestamp 2001-01-01, !!set {a}]",
    "x:\n  z: [\n  a,\nb\n]\n  w: \"a\nb\"",
    "x:\t1\r\nz: >-\r\n  a\r\n  b\r\n...",
];

#[test]
fn what_kubectl_reads_is_read_alike() -> Result<()> {
    let mut spellings: Vec<String> = SPELLINGS.iter().map(|&spelling| spelling.into()).collect();
    spellings.push(format!("a: &a 1\nx: [{}]", ["*a"; 200].join(",")));
    spellings.push(format!("x:\n{}  - a", "# note\n".repeat(200)));
    spellings.push(format!("x: {}{}", "[".repeat(90), "]".repeat(90)));
    // As after joining files, with a separator that a comment touches.
    let document = |spelling| {
        format!("\u{feff}apiVersion: v1\nkind: Any\nmetadata: {{name: a}}\n{spelling}\n---# next\n")
    };
    let text: String = spellings.iter().map(document).collect();
    let scratch = Scratch::new()?;
    let file = scratch.write("manifests.yaml", &text)?;

    let mut kubectl = Command::new(program("kubectl")?);
    kubectl.env("KUBECONFIG", "/dev/null").args(["label", "--local", "-o", "json", "read=yes", "-f"]);
    let output = kubectl.arg(file).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut theirs = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();

    let ours = Dump::parse(text.as_bytes()).map_err(anyhow::Error::msg)?.objects;
    assert_eq!(ours.len(), spellings.len());
    for (object, spelling) in ours.iter().zip(&spellings) {
        let mut expected = theirs.next().context("kubectl read fewer documents")??;
        expected["metadata"].as_object_mut().context("no metadata")?.remove("labels");
        assert_eq!(serde_json::from_str::<Value>(object.json.get())?, expected, "{spelling}");
    }
    Ok(())
}
