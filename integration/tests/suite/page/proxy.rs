//! A reverse proxy that serves Headroom under a path, as `kubectl proxy` and ingresses do.

use anyhow::{Context, Result};
use headroom_integration::Client;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const PREFIX: &str = "/some/prefix";

/// Returns the page's URL. The proxy stops with the test's runtime.
pub async fn start(service: Client) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}{PREFIX}/", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(pass_on(socket, service.clone()));
        }
    });
    Ok(url)
}

/// Hangs up on a request outside the prefix, and when the service is away.
async fn pass_on(mut socket: TcpStream, service: Client) -> Result<()> {
    let mut lines = BufReader::new(&mut socket).lines();
    let request = lines.next_line().await?.context("no request")?;
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let path = request.split(' ').nth(1).and_then(|path| path.strip_prefix(PREFIX)).context("not ours")?;
    let response = service.get(path).await?;
    let mut head = format!("HTTP/1.1 {} \r\nconnection: close\r\n", response.status);
    for (name, value) in &response.headers {
        head += &format!("{name}: {}\r\n", value.to_str()?);
    }
    Ok(socket.write_all(format!("{head}\r\n{}", response.text).as_bytes()).await?)
}
