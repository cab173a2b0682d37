//! `headroom watch`: diffs on the real API server, and logs on a mock, since no kubelet runs here.

mod diffs;
mod logs;
mod mock;

use std::path::Path;

use anyhow::{Result, ensure};
use headroom_integration::*;

/// A running `headroom watch`.
struct Watch {
    process: Process,
    scratch: Scratch,
}

impl Watch {
    /// Runs in a folder of its own.
    fn start(kubeconfig: &Path, args: &[&str]) -> Result<Self> {
        let (mut command, scratch) = (headroom_command()?, Scratch::new()?);
        command.current_dir(scratch.path()).arg("watch").arg("--kubeconfig").arg(kubeconfig).args(args);
        Ok(Self { process: Process::spawn(&mut command, &scratch.path().join("output"))?, scratch })
    }

    /// Waits for `text`, and returns the whole output.
    async fn until(&self, text: &str) -> Result<String> {
        eventually(&format!("the watch prints {text:?}"), async || {
            let output = self.process.output();
            ensure!(output.contains(text), "it printed:\n{output}");
            Ok(output)
        })
        .await
    }
}
