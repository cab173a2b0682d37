//! Running the binary.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_headroom");
pub const CLUSTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/cluster.yaml");
pub const ON_FILE: &[&str] = &["--snapshot", CLUSTER, "-n", "shop"];
pub const ON_INPUT: &[&str] = &["--snapshot", "/dev/stdin", "-n", "shop"];
pub const PODS: [&str; 4] = ["big", "mixed", "mirror", "restore"];
pub const GI: i64 = 1 << 30;

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("KUBECONFIG", "/dev/null").env_remove("NO_COLOR").env_remove("TARGET_PROVISIONERS");
    command
}

/// Runs `headroom WORDS MORE` with this standard input.
pub fn headroom(words: &str, more: &[&str], input: &str) -> Run {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    Run::of(command(BINARY).args(words.split_whitespace()).args(more).stdin(stdin))
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().expect("it was not killed"), out, err }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// Checks that the output has a line that starts with these words, whatever the spacing.
    #[track_caller]
    pub fn shows(&self, words: &str) -> &Self {
        let mut lines = self.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        assert!(lines.any(|line| line.starts_with(words)), "no {words:?} in:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn fails_with(&self, words: &str) {
        assert!(self.code == 2 && self.out.is_empty(), "{self:?}");
        assert!(self.err.lines().count() == 1 && self.err.contains(words), "{self:?}");
    }
}
