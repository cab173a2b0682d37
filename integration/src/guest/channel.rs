//! One command in the guest for one connection.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// Parts a reply into stdout, the exit status and stderr.
const BOUNDARY: &str = "--7f3a9c1e-guest--";
/// Far above any command of the tests, so that a dead guest fails them and does not hang them.
const SILENCE_LIMIT: Duration = Duration::from_secs(180);
const GREETING_LIMIT: Duration = Duration::from_secs(15);

/// What a command in the guest gave back.
#[derive(Default)]
pub struct Reply {
    /// Its exit status.
    pub status: u8,
    /// Its output, byte for byte.
    pub stdout: Vec<u8>,
    /// Its complaints, without the last line end.
    pub stderr: Vec<u8>,
}

/// A word that a shell reads back unchanged.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub fn call(port: u16, words: &[String]) -> Result<Reply> {
    ensure!(!words.is_empty(), "there is no command");
    let command = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
    // stderr is caught in a variable while stdout goes straight out, which saves the slow guest an exec.
    let script = format!(
        "{{ errors=$({command} 2>&1 >&3 3>&- </dev/null); }} 3>&1; printf '%s' \"{BOUNDARY}$?{BOUNDARY}$errors\"; exit\n"
    );
    let mut stream = open_shell(port)?;
    stream.set_read_timeout(Some(SILENCE_LIMIT))?;
    stream.write_all(script.as_bytes())?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;

    let (rest, stderr) = split_last(&answer).context("the guest hung up")?;
    let (stdout, status) = split_last(rest).context("the guest hung up")?;
    Ok(Reply { status: str::from_utf8(status)?.parse()?, stdout: stdout.to_vec(), stderr: stderr.to_vec() })
}

/// QEMU accepts a connection before the guest does, so only an answer shows that it has reached a shell. One that stays
/// silent is given up, which is safe as long as no command has been sent.
fn open_shell(port: u16) -> Result<TcpStream> {
    for _ in 0..SILENCE_LIMIT.as_secs() / GREETING_LIMIT.as_secs() {
        let mut stream =
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).context("the guest is not running")?;
        stream.set_read_timeout(Some(GREETING_LIMIT))?;
        stream.write_all(b"echo\n")?;
        match stream.read_exact(&mut [0]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            greeted => return greeted.map(|()| stream).context("the guest hung up"),
        }
    }
    bail!("the guest does not answer")
}

fn split_last(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = bytes.windows(BOUNDARY.len()).rposition(|window| window == BOUNDARY.as_bytes())?;
    Some((&bytes[..at], &bytes[at + BOUNDARY.len()..]))
}
