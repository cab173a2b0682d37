//! The body of an answer, and its delivery.
//!
//! actix-web keeps what it is given for as long as the caller leaves it unread, and has no timeout for that. So it
//! gets a large answer only a chunk at a time, from a task that owns the rest and can give it up.

use actix_web::body::{BodyStream, BoxBody, SizedStream};
use actix_web::web::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::budget::Lease;
use crate::limits;

/// What actix-web is given at once.
pub(crate) const CHUNK_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the answer was given up before its end")]
pub(crate) struct Abandoned;

pub(crate) enum Content {
    /// At most [`CHUNK_BYTES`].
    Short(Bytes),
    Long(LongContent),
}

pub(crate) struct LongContent {
    /// No chunk may share memory with the rest, which it would keep from being freed.
    pub chunks: BoxStream<'static, Result<Bytes, Abandoned>>,
    /// `None` if it is known only at the end.
    pub length: Option<usize>,
    /// What the chunks are made from.
    pub memory: usize,
}

impl From<Bytes> for Content {
    fn from(mut bytes: Bytes) -> Self {
        let length = bytes.len();
        if length <= CHUNK_BYTES {
            return Self::Short(bytes);
        }
        let next_chunk = move || {
            (!bytes.is_empty()).then(|| Bytes::copy_from_slice(&bytes.split_to(bytes.len().min(CHUNK_BYTES))))
        };
        Self::of_chunks(std::iter::from_fn(next_chunk), Some(length), length)
    }
}

impl Content {
    /// Content that is made as the caller takes it, from something that takes `memory` bytes.
    pub fn of_chunks(
        mut chunks: impl Iterator<Item = Bytes> + Send + 'static,
        length: Option<usize>,
        memory: usize,
    ) -> Self {
        let first = chunks.next().unwrap_or_default();
        // Only the last chunk is not full.
        if first.len() < CHUNK_BYTES {
            return Self::Short(first);
        }
        let chunks = stream::iter(std::iter::once(first).chain(chunks).map(Ok)).boxed();
        Self::Long(LongContent { chunks, length, memory })
    }

    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Short(bytes) => Some(bytes.len()),
            Self::Long(long) => long.length,
        }
    }

    /// Long content keeps the `lease` until it has been delivered or given up.
    pub fn into_body(self, mut lease: Lease) -> BoxBody {
        let long = match self {
            Self::Short(bytes) => return BoxBody::new(bytes),
            Self::Long(long) => long,
        };
        lease.hold_answer(long.memory + 2 * CHUNK_BYTES);
        let (sender, receiver) = mpsc::channel(1);
        actix::spawn(deliver(long.chunks, sender, lease));
        match long.length {
            Some(length) => BoxBody::new(SizedStream::new(length as u64, received(receiver))),
            None => BoxBody::new(BodyStream::new(received(receiver))),
        }
    }
}

/// Sends each chunk and then `None`. It stops short if the caller leaves, stalls or is in the way.
async fn deliver(
    mut chunks: BoxStream<'static, Result<Bytes, Abandoned>>,
    sender: mpsc::Sender<Option<Bytes>>,
    mut lease: Lease,
) {
    while let Ok(Ok(chunk)) = timeout(limits::BODY_TIME, chunks.next()).await.map(Option::transpose) {
        let length = chunk.as_ref().map(Bytes::len);
        let sent = timeout(limits::BODY_TIME, lease.wait_for_caller(sender.send(chunk))).await;
        match (sent, length) {
            (Ok(Ok(Ok(()))), Some(length)) => lease.count_moved(length),
            _ => break,
        }
    }
    // The memory must be free before the lease says that it is.
    drop(chunks);
}

/// Ends in an error if the sender stopped short, so that the caller cannot take a part for the whole.
fn received(mut receiver: mpsc::Receiver<Option<Bytes>>) -> impl Stream<Item = Result<Bytes, Abandoned>> {
    stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|received| received.ok_or(Abandoned).transpose())
    })
}
