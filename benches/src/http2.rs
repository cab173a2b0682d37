//! An HTTP/2 client with the settings of Go's, which kube-scheduler and the API server use.

use anyhow::Result;
use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use tokio::io::{AsyncRead, AsyncWrite};

const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;

pub struct Http2 {
    sender: SendRequest<Bytes>,
    authority: String,
}

impl Http2 {
    /// The stream's other end must have agreed to HTTP/2.
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        authority: String,
    ) -> Result<Self> {
        let mut settings = Builder::new();
        settings.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, transport) = settings.handshake(stream).await?;
        tokio::spawn(transport);
        Ok(Self { sender, authority })
    }

    /// POSTs the JSON, or GETs if there is none. Gives the reply's status and body.
    pub async fn exchange(&mut self, path: &str, json: Option<Bytes>) -> Result<(u16, Bytes)> {
        let mut head = http_for_h2::Request::builder().uri(format!("https://{}{path}", self.authority));
        if let Some(json) = &json {
            head = head.method("POST").header("content-type", "application/json");
            head = head.header("content-length", json.len());
        }
        let mut sender = self.sender.clone().ready().await?;
        let (response, mut upload) = sender.send_request(head.body(())?, json.is_none())?;
        if let Some(json) = json {
            upload.send_data(json, true)?;
        }
        let (head, mut download) = response.await?.into_parts();
        let mut chunks = Vec::new();
        while let Some(chunk) = download.data().await.transpose()? {
            download.flow_control().release_capacity(chunk.len())?;
            chunks.push(chunk);
        }
        Ok((head.status.as_u16(), chunks.concat().into()))
    }
}
