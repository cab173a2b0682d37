//! The floor: a server on Headroom's web stack that reads a request and returns a canned reply.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use actix_web::web::{self, Bytes};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::{Result, ensure};
use futures::TryStreamExt;
use headroom_integration::{Authority, Client, Process, Scratch, free_port};
use openssl::ssl::{SslAcceptor, SslAcceptorBuilder, SslFiletype, SslMethod};
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::runtime::block_on;

/// Untouched pages of zeroes take no memory.
const MOST_REPLY_BYTES: usize = 256 << 20;

/// As Headroom's. With less, a long request would wait for the window to open.
const HTTP2_WINDOW: u32 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    port: u16,
    /// Has the certificates, and a file for each verb with the reply to a scheduler
    folder: PathBuf,
}

pub fn serve(args: &Args) -> Result<()> {
    let canned = web::Data::new(Bytes::from(vec![0; MOST_REPLY_BYTES]));
    let read = |verb| anyhow::Ok((verb, Bytes::from(fs::read(args.folder.join(verb))?)));
    let replies = [read("filter")?, read("prioritize")?];
    let app = move || {
        let mut app =
            App::new().app_data(canned.clone()).route("/{reply_bytes}", web::post().to(answer_zeroes));
        for (verb, reply) in replies.clone() {
            let route = web::post().to(move |body: web::Payload| answer(body, reply.clone()));
            app = app.route(&format!("/scheduler/{verb}"), route);
        }
        app
    };
    let server = HttpServer::new(app).keep_alive(Duration::from_secs(120)).tcp_nodelay(true);
    let server = server.h2_initial_window_size(HTTP2_WINDOW).h2_initial_connection_window_size(HTTP2_WINDOW);
    let server = server.bind_openssl((Ipv4Addr::LOCALHOST, args.port), acceptor(&args.folder)?)?;
    Ok(actix_web::rt::System::new().block_on(server.run())?)
}

async fn answer_zeroes(
    reply_bytes: web::Path<usize>,
    body: web::Payload,
    zeroes: web::Data<Bytes>,
) -> actix_web::Result<HttpResponse> {
    answer(body, zeroes.slice(..zeroes.len().min(*reply_bytes))).await
}

/// The body is read and not even gathered, so that no server on this stack could do less.
async fn answer(mut body: web::Payload, reply: Bytes) -> actix_web::Result<HttpResponse> {
    while body.try_next().await?.is_some() {}
    Ok(HttpResponse::Ok().content_type("application/json").body(reply))
}

/// For the `tls.crt` and `tls.key` in `folder`.
pub fn acceptor(folder: &Path) -> Result<SslAcceptorBuilder> {
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    acceptor.set_certificate_chain_file(folder.join("tls.crt"))?;
    acceptor.set_private_key_file(folder.join("tls.key"), SslFiletype::PEM)?;
    Ok(acceptor)
}

/// The floor in a process of its own.
pub struct FloorServer {
    client: Client,
    _process: Process,
    scratch: Scratch,
}

impl FloorServer {
    /// As an extender, it passes these nodes and scores them alike.
    pub async fn start(nodes: &[String]) -> Result<Self> {
        let (scratch, authority, port) = (Scratch::new()?, Authority::new()?, free_port()?);
        authority.write_secret(&authority.loopback()?, scratch.path())?;
        let scores: Value = nodes.iter().map(|node| json!({"host": node, "score": 7})).collect();
        scratch.write("filter", json!({"nodenames": nodes}).to_string())?;
        scratch.write("prioritize", scores.to_string())?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("floor").arg(port.to_string()).arg(scratch.path());
        let process = Process::spawn(&mut command, &scratch.path().join("floor.log"))?;
        let client =
            Client::of_url(&format!("https://127.0.0.1:{port}"), Some(&scratch.path().join("ca.crt")))?;
        process.until("the floor listens", async || client.tls_stream().await).await?;
        Ok(Self { client, _process: process, scratch })
    }

    /// An entry for a scheduler's `extenders`. It is not ignorable, so no pod is placed without it.
    pub fn extender(&self) -> Value {
        json!({
            "urlPrefix": format!("https://{}/scheduler", self.client.authority()),
            "filterVerb": "filter",
            "prioritizeVerb": "prioritize",
            "weight": 5,
            "enableHTTPS": true,
            "tlsConfig": {"caFile": self.scratch.path().join("ca.crt")},
            "nodeCacheCapable": true,
        })
    }
}

/// A connection to a floor of its own.
pub struct Floor {
    connection: Connection,
    _server: FloorServer,
}

impl Floor {
    pub fn start() -> Result<Self> {
        let server = block_on(FloorServer::start(&[]))?;
        let mut floor = Self { connection: Connection::open(&server.client)?, _server: server };
        // A connection that has sent no request yet is closed within seconds.
        floor.time(&Bytes::new(), 0)?;
        Ok(floor)
    }

    /// How long it takes to send `body` and get `reply_bytes` back.
    pub fn time(&mut self, body: &Bytes, reply_bytes: usize) -> Result<Duration> {
        let (path, began) = (format!("/{reply_bytes}"), Instant::now());
        let received = self.connection.post(&path, body.clone())?.len();
        let elapsed = began.elapsed();
        ensure!(received == reply_bytes, "the floor sent {received} bytes, not {reply_bytes}");
        Ok(elapsed)
    }
}
