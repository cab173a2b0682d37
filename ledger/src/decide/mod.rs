//! Questions: which nodes a pod's claims fit on, how well, and what should be held for them.
//!
//! Everything here takes `&State`. A request goes through three steps: `resolve` turns the pod's claims into
//! `demand`s, `fit` judges one node against them, and `filter` or `score` does that for every node. What is to be
//! held is returned, for `update` to record.

pub(crate) mod admit;
pub(crate) mod attach;
pub(crate) mod balances;
pub(crate) mod charge;
pub(crate) mod choose;
pub(crate) mod demand;
pub(crate) mod doubt;
pub(crate) mod existing;
pub(crate) mod explain;
pub(crate) mod figures;
pub(crate) mod filter;
pub(crate) mod fit;
pub(crate) mod growth;
pub(crate) mod origin;
pub(crate) mod pin;
pub(crate) mod replicated;
pub(crate) mod reserve;
pub(crate) mod resolve;
pub(crate) mod score;
pub(crate) mod thin;
pub(crate) mod wording;
