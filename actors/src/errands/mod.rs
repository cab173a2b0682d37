//! The calls to the API server that the core asks for. Each sends its result back as a message.

pub(crate) mod dispatch;
mod lease;
mod own_object;
pub(crate) mod reader;
mod store;
mod stored_format;
mod waker;
