//! `headroom crds`: the CustomResourceDefinitions as YAML documents.

use std::io::{ErrorKind, Write};

use anyhow::Context;
use headroom_cluster::resources::{definitions, foreign_definitions};

#[derive(clap::Args)]
pub struct Args {
    /// Add schemaless stand-ins for the kinds that other projects own. For test clusters only
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let foreign = if args.all { foreign_definitions() } else { Vec::new() };
    let mut documents = String::new();
    for definition in definitions().iter().chain(&foreign) {
        documents += "---\n";
        documents += &serde_saphyr::to_string(definition).context("cannot encode a definition")?;
    }
    match std::io::stdout().write_all(documents.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
