//! The Helm chart, with real `helm` on the real API server.

mod adoption;
mod bundled;
mod commands;
mod csi;
mod deckhouse;
mod doctor;
mod external;
mod guard;
mod json;
mod kubelet;
mod monitoring;
mod patient;
mod pods;
mod release;
mod rendering;
mod service_proxy;
mod tunnel;
