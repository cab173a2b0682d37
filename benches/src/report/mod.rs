//! What a run found, for the terminal and as JSON, Markdown and a plot.

mod findings;
mod plot;
mod publish;
mod tables;

pub use findings::{AgentCase, Burst, Figure, Limit, Point, Report, Run, Target};
pub use publish::publish;
