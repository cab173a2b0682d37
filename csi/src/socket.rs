//! The Unix socket that the driver listens at.

use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use futures::{Stream, stream};
use tokio::net::{UnixListener, UnixStream};

use crate::Error;

pub fn listen(path: &Path) -> Result<impl Stream<Item = io::Result<UnixStream>> + use<>, Error> {
    let listener = remove_if_abandoned(path).and_then(|()| UnixListener::bind(path));
    let listener = listener.map_err(|source| Error::Listen { path: path.into(), source })?;
    Ok(stream::poll_fn(move |context| {
        listener.poll_accept(context).map(|accepted| Some(accepted.map(|(connection, _)| connection)))
    }))
}

/// An earlier run leaves its socket behind. Any other file, and a socket that still answers, makes the bind fail.
fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
    let is_deaf = || {
        std::os::unix::net::UnixStream::connect(path)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    };
    if is_socket && is_deaf() { std::fs::remove_file(path) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_an_abandoned_socket_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (socket, file) = (folder.path().join("csi.sock"), folder.path().join("notes"));
        let first = listen(&socket).unwrap();
        assert!(listen(&socket).is_err());
        drop(first);
        assert!(listen(&socket).is_ok());

        std::fs::write(&file, "kept").unwrap();
        assert!(listen(&file).is_err());
        assert_eq!(std::fs::read(&file).unwrap(), b"kept");
    }
}
