//! The calls to the API server that the core asks for. Each sends its result back as a message.

mod capacity_store;
mod document;
mod lease;
mod offer_store;
mod own_object;
pub(crate) mod reader;
pub(crate) mod runner;
mod shard;
mod shards;
mod store;
mod stored_format;
mod waker;
