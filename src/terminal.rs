//! Writing to a terminal text that others control.

use std::io::{self, Write};

pub use headroom_cluster::escape::printable;

/// An error and its causes as one line. A cause that its parent already quotes is not repeated.
pub fn one_line(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain() {
        let text = match cause.downcast_ref() {
            // The usual form of this error appends a dump of the whole Status object.
            Some(kube::Error::Api(status)) => {
                causes.push(status.message.clone());
                break;
            }
            _ => cause.to_string(),
        };
        if !causes.last().is_some_and(|parent| parent.contains(&text)) {
            causes.push(text);
        }
    }
    printable(&causes.join(": ").split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}

/// Prints the error that ends the process.
pub fn report(error: &anyhow::Error) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "headroom: {}", one_line(error));
}

/// Whether `error` is a bare failed write to a closed pipe, as in `headroom ... | head`.
pub fn reader_left(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next().and_then(|cause| cause.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_one_line_without_repeats() {
        let error = anyhow::anyhow!("no such\nfile").context("open: no such\nfile").context("cannot start");
        assert_eq!(one_line(&error), "cannot start: open: no such file");
    }

    #[test]
    fn a_broken_connection_is_not_a_reader_leaving() {
        let broken = || anyhow::Error::from(io::Error::from(io::ErrorKind::BrokenPipe));
        assert!(reader_left(&broken()));
        assert!(!reader_left(&broken().context("cannot reach the service")));
    }
}
