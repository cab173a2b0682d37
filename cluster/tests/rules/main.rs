//! The placement rules, from Kubernetes objects through the real translation into the real ledger.

mod claims;
mod drivers;
mod excerpts;
mod holds;
mod manual;
mod objects;
mod parsers;
mod replicated;
mod scores;
mod sketch;
mod space;
mod world;
