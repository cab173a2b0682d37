//! Black-box tests of the `headroom` binary, a module for each topic.
//!
//! They form one program so that they link once and share a control plane.

mod sandbox;
