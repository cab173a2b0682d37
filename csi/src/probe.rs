//! Asking a running driver whether it is ready. A kubelet's own probes cannot call a Unix socket.

use std::path::Path;

use bpfman_csi::v1::ProbeRequest;
use bpfman_csi::v1::identity_client::IdentityClient;
use tokio::net::UnixStream;
use tonic::transport::Endpoint;

use crate::{Args, Error};

/// Makes the call `Probe` at the endpoint that `args` name.
pub async fn probe(args: &Args) -> Result<(), Error> {
    call(&args.endpoint).await.map_err(|source| Error::Probe { path: args.endpoint.clone(), source })
}

async fn call(socket: &Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let socket = socket.to_owned();
    let connector = tower::service_fn(move |_| UnixStream::connect(socket.clone()));
    // tonic wants a URL, which the connector ignores.
    let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await?;
    IdentityClient::new(channel).probe(ProbeRequest {}).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use bpfman_csi::v1::identity_server::IdentityServer;
    use tonic::transport::Server;

    use super::*;
    use crate::{identity, socket};

    #[tokio::test]
    async fn only_a_driver_that_serves_passes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("csi.sock");
        assert!(call(&path).await.is_err());
        let server = Server::builder().add_service(IdentityServer::new(identity::Service));
        tokio::spawn(server.serve_with_incoming(socket::listen(&path).unwrap()));
        call(&path).await.unwrap();
    }
}
