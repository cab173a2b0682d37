//! Fills a sandbox's etcd directly. Through the API server, 450,000 objects would take far too long.
//!
//! The API server reads JSON from its storage for every kind, and serves it like any other object.

use anyhow::{Context, Result};
use headroom_integration::Client;
use openssl::base64::encode_block;
use serde_json::Value;

use super::kinds::{KINDS, Kind, key_of, stamp};
use crate::connection::Connection;

/// etcd's default limit on the operations in a transaction.
const PUTS_PER_TRANSACTION: usize = 128;

pub fn fill(url: &str, objects: impl Iterator<Item = Value>) -> Result<()> {
    let mut connection = Connection::open(&Client::of_url(url, None)?)?;
    let mut puts = objects.map(put).peekable();
    while puts.peek().is_some() {
        let batch: Vec<_> = puts.by_ref().take(PUTS_PER_TRANSACTION).collect();
        let body = format!(r#"{{"success":[{}]}}"#, batch.join(","));
        connection.post("/v3/kv/txn", body).context("cannot write to etcd")?;
    }
    Ok(())
}

fn put(mut object: Value) -> String {
    stamp(&mut object);
    let key = format!("/registry/{}/{}", KINDS[Kind::index_of(&object)].etcd_folder, key_of(&object));
    let (key, value) = (encode_block(key.as_bytes()), encode_block(object.to_string().as_bytes()));
    format!(r#"{{"requestPut":{{"key":"{key}","value":"{value}"}}}}"#)
}
