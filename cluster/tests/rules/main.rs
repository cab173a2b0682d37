//! The placement rules, from Kubernetes objects through the real translation into the real ledger.

mod claims;
mod copies;
mod doubt;
mod drivers;
mod evidence;
mod excerpts;
mod existing;
mod forgetting;
mod growth;
mod guard;
mod holds;
mod limits;
mod manual;
mod objects;
mod own_driver;
mod parsers;
mod populators;
mod replicated;
mod scores;
mod sketch;
mod space;
mod world;
