//! The Helm chart, with real `helm` on the real API server.

mod bundled;
mod commands;
mod csi;
mod deckhouse;
mod external;
mod guard;
mod json;
mod kubelet;
mod monitoring;
mod release;
mod rendering;
mod service_proxy;
mod tunnel;
