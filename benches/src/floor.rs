//! The floor: a server on Headroom's web stack that reads a request and returns a canned reply.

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

use crate::connection::Connection;
use crate::runtime::block_on;

/// Untouched pages of zeroes take no memory.
const MOST_REPLY_BYTES: usize = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    port: u16,
    certificates: PathBuf,
}

pub fn serve(args: &Args) -> Result<()> {
    let canned = web::Data::new(Bytes::from(vec![0; MOST_REPLY_BYTES]));
    let app = move || App::new().app_data(canned.clone()).route("/{reply_bytes}", web::post().to(answer));
    let server = HttpServer::new(app).keep_alive(Duration::from_secs(120)).tcp_nodelay(true);
    let server = server.bind_openssl((Ipv4Addr::LOCALHOST, args.port), acceptor(&args.certificates)?)?;
    Ok(actix_web::rt::System::new().block_on(server.run())?)
}

/// The body is read and not even gathered, so that no server on this stack could do less.
async fn answer(
    reply_bytes: web::Path<usize>,
    mut body: web::Payload,
    canned: web::Data<Bytes>,
) -> actix_web::Result<HttpResponse> {
    while body.try_next().await?.is_some() {}
    Ok(HttpResponse::Ok()
        .content_type("application/json")
        .body(canned.slice(..canned.len().min(*reply_bytes))))
}

/// For the `tls.crt` and `tls.key` in `folder`.
pub fn acceptor(folder: &Path) -> Result<SslAcceptorBuilder> {
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    acceptor.set_certificate_chain_file(folder.join("tls.crt"))?;
    acceptor.set_private_key_file(folder.join("tls.key"), SslFiletype::PEM)?;
    Ok(acceptor)
}

/// The floor in a process of its own, and a connection to it.
pub struct Floor {
    connection: Connection,
    _process: Process,
    _scratch: Scratch,
}

impl Floor {
    pub fn start() -> Result<Self> {
        let (scratch, authority, port) = (Scratch::new()?, Authority::new()?, free_port()?);
        authority.write_secret(&authority.loopback()?, scratch.path())?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("floor").arg(port.to_string()).arg(scratch.path());
        let process = Process::spawn(&mut command, &scratch.path().join("floor.log"))?;
        let client =
            Client::of_url(&format!("https://127.0.0.1:{port}"), Some(&scratch.path().join("ca.crt")))?;
        block_on(process.until("the floor listens", async || client.tls_stream().await))?;
        let connection = Connection::open(&client)?;
        let mut floor = Self { connection, _process: process, _scratch: scratch };
        // A connection that has sent no request yet is closed within seconds.
        floor.time(&Bytes::new(), 0)?;
        Ok(floor)
    }

    /// How long it takes to send `body` and get `reply_bytes` back.
    pub fn time(&mut self, body: &Bytes, reply_bytes: usize) -> Result<Duration> {
        let request = self.connection.prepare_post(&format!("/{reply_bytes}"), body.clone())?;
        let began = Instant::now();
        let reply = self.connection.send(request)?;
        let elapsed = began.elapsed();
        let received = reply.len();
        ensure!(received == reply_bytes, "the floor sent {received} bytes, not {reply_bytes}");
        Ok(elapsed)
    }
}
