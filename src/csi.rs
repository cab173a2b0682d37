//! `headroom csi`.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::Request;
use tokio::sync::Mutex;

use crate::remote::{self, Remote};
use crate::{connect, logging};

/// Run the CSI driver lvm.headroom.dev: its controller, its part on a node, or both
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    driver: headroom_csi::Args,
    /// Serve the calls of the provisioner, the resizer and the snapshotter
    #[arg(long, requires = "url", required_unless_present_any = ["node", "probe"])]
    controller: bool,
    /// From 0 (errors only) to 4 (every command)
    #[arg(long, env = "LOG_LEVEL", value_name = "LEVEL", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u8).range(..=4))]
    log_level: u8,
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    remote: remote::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    if args.driver.probe {
        return Ok(headroom_csi::probe(&args.driver).await?);
    }
    let config = connect::Args { kubeconfig: args.kubeconfig, ..Default::default() }.config().await?;
    let remote = args.remote.open()?.filter(|_| args.controller);
    let service = remote.map(|remote| -> Box<dyn headroom_csi::Extender> {
        Box::new(Service { args: args.remote, remote: Mutex::new(Arc::new(remote)) })
    });
    let (log, _guard) = logging::start(args.log_level);
    Ok(headroom_csi::run(args.driver, service, config, log).await?)
}

struct Service {
    args: remote::Args,
    remote: Mutex<Arc<Remote>>,
}

impl headroom_csi::Extender for Service {
    fn post(&self, path: &'static str, body: Vec<u8>) -> BoxFuture<'_, Result<String, String>> {
        Box::pin(async move {
            let request = Request::post(path).body(body.into()).map_err(|error| error.to_string())?;
            let remote = self.remote.lock().await.clone();
            let answer = remote.send(request).await;
            // The certificates may have been renewed since they were read.
            if answer.is_err()
                && let Ok(Some(renewed)) = self.args.open()
            {
                *self.remote.lock().await = Arc::new(renewed);
            }
            answer.map_err(|error| format!("{error:#}"))
        })
    }
}
