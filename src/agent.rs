//! `headroom agent`.

use std::path::PathBuf;

use crate::{connect, logging};

/// Run the node agent, which turns storage resources into LVM on this machine
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    agent: headroom_agent::Args,
    /// From 0 (errors only) to 4 (every command)
    #[arg(long, env = "LOG_LEVEL", value_name = "LEVEL", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u8).range(..=4))]
    log_level: u8,
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let config = connect::Args { kubeconfig: args.kubeconfig, ..Default::default() }.config().await?;
    let (log, _guard) = logging::start(args.log_level);
    Ok(headroom_agent::run(args.agent, config, log).await?)
}
