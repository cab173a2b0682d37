//! The custom resources as Rust types, and the definitions generated from them.
