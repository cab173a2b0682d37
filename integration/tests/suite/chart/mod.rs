//! The Helm chart, with real `helm` on the real API server.

mod bundled;
mod deckhouse;
mod external;
mod json;
mod kubelet;
mod monitoring;
mod release;
mod rendering;
