//! How another process tells the worker that it has committed something: a byte through a named pipe.

use rustix::fs::{Mode, OFlags};
use std::{io, path::Path};
use tokio::net::unix::pipe;

/// Does nothing if no worker listens: the next one reads the markers when it starts.
pub fn send(path: &Path) {
    if let Ok(pipe) =
        rustix::fs::open(path, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
    {
        // A full pipe already holds a nudge.
        let _ = rustix::io::write(pipe, b"!");
    }
}

pub struct Nudges {
    receiver: pipe::Receiver,
    /// Without a writer of our own, the pipe would report its end each time another process closed it.
    _open: pipe::Sender,
}

pub fn listen(path: &Path) -> io::Result<Nudges> {
    // A copy of the store may have turned the pipe into a plain file.
    let _ = std::fs::remove_file(path);
    rustix::fs::mkfifoat(rustix::fs::CWD, path, Mode::RUSR | Mode::WUSR)?;
    let receiver = pipe::OpenOptions::new().open_receiver(path)?;
    Ok(Nudges { receiver, _open: pipe::OpenOptions::new().open_sender(path)? })
}

impl Nudges {
    /// Waits for one or more nudges. False if the pipe has failed.
    pub async fn next(&self) -> bool {
        while self.receiver.readable().await.is_ok() {
            match self.receiver.try_read(&mut [0; 512]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read.is_ok_and(|count| count > 0),
            }
        }
        false
    }
}
