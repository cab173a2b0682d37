//! The command under test.

use std::path::Path;

use anyhow::{Result, ensure};
use headroom_integration::*;

/// A running `headroom watch`.
pub struct Watch {
    pub process: Process,
    pub scratch: Scratch,
}

impl Watch {
    /// Runs in a folder of its own.
    pub fn start(kubeconfig: &Path, args: &[&str]) -> Result<Self> {
        let (mut command, scratch) = (headroom_command()?, Scratch::new()?);
        command.current_dir(scratch.path()).arg("watch").arg("--kubeconfig").arg(kubeconfig).args(args);
        Ok(Self { process: Process::spawn(&mut command, &scratch.path().join("output"))?, scratch })
    }

    /// Waits for `text`, and returns the whole output.
    pub async fn until(&self, text: &str) -> Result<String> {
        eventually(&format!("the watch prints {text:?}"), async || {
            let output = self.process.output();
            ensure!(output.contains(text), "it printed:\n{output}");
            Ok(output)
        })
        .await
    }
}
