//! Child processes and folders that cannot outlive this process.
//!
//! `Drop` does not run after SIGKILL, nor for a static. So each has a janitor: a shell that
//! waits on a pipe from this process, and cleans up when the kernel closes that pipe.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::wait::eventually;

/// A shell that runs a script when this process ends, unless it is dropped first.
struct Janitor(Child);

impl Janitor {
    fn start(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "janitor"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Its own group, so that it survives the Ctrl-C that ends this process.
            .process_group(0)
            .spawn();
        Ok(Self(shell.context("cannot start sh")?))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder, removed on drop or when this process ends in any way.
pub struct Scratch {
    folder: tempfile::TempDir,
    _janitor: Janitor,
}

impl Scratch {
    /// Makes an empty folder under the system's temporary one.
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("headroom-sandbox-").tempdir()?;
        // The pause lets the processes that write here die first.
        let janitor = Janitor::start(r#"sleep 1; rm -rf -- "$1""#, folder.path())?;
        Ok(Self { folder, _janitor: janitor })
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file in the folder and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

/// A signal that a test can send.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// SIGINT, as from Ctrl-C.
    Interrupt,
    /// SIGTERM, as from a kubelet that stops a pod.
    Terminate,
    /// SIGKILL, which stands in for a crash.
    Kill,
    /// SIGSTOP, which freezes the program while its clocks run on.
    Stop,
    /// SIGCONT, which thaws it.
    Continue,
}

/// A running program, killed on drop or when this process ends in any way.
pub struct Process {
    name: String,
    pid: u32,
    log: PathBuf,
    running: Mutex<(Child, Option<Janitor>)>,
}

impl Process {
    /// Starts `command`, appending its stdout and stderr to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let output = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let process = Self { name, pid: child.id(), log: log.to_owned(), running: Mutex::new((child, None)) };
        let janitor = Janitor::start(r#"kill -KILL "$1""#, process.pid.to_string())?;
        process.running.lock().unwrap_or_else(PoisonError::into_inner).1 = Some(janitor);
        Ok(process)
    }

    /// The process ID. Once the program has ended, it may be a stranger's.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Everything that the program has printed.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last `count` lines that the program has printed.
    pub fn tail(&self, count: usize) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    /// `None` while the program runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let status = running.0.try_wait().ok().flatten();
        if status.is_some() {
            // The pid may now be given to a stranger.
            running.1 = None;
        }
        status
    }

    /// Fails with the program's last words if it has ended.
    pub fn ensure_running(&self) -> Result<()> {
        match self.exit_status() {
            None => Ok(()),
            Some(status) => bail!("{} ended ({status}):\n{}", self.name, self.tail(20)),
        }
    }

    /// Sends a signal. It fails if the program has already ended.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        let name = match signal {
            Signal::Interrupt => "INT",
            Signal::Terminate => "TERM",
            Signal::Kill => "KILL",
            Signal::Stop => "STOP",
            Signal::Continue => "CONT",
        };
        let status = Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.pid)).status()?;
        ensure!(status.success(), "cannot send SIG{name} to {}", self.name);
        Ok(())
    }

    /// Waits for the program to end.
    pub async fn exited(&self) -> Result<ExitStatus> {
        eventually(&format!("{} ends", self.name), async || self.exit_status().context("it still runs")).await
    }

    /// Waits until `check` succeeds, and fails at once if the program ends first.
    pub async fn until<T>(&self, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let outcome = crate::wait::within(START_LIMIT, what, async || match self.ensure_running() {
            Ok(()) => check().await.map(Ok),
            Err(ended) => Ok(Err(ended)),
        });
        outcome.await.with_context(|| format!("{} printed:\n{}", self.name, self.tail(20)))?
    }

    /// The program's resident memory in bytes (Linux only).
    pub fn resident_bytes(&self) -> Result<u64> {
        self.memory_figure("VmRSS:")
    }

    /// The most resident memory that the program has had, in bytes (Linux only).
    #[doc(hidden)]
    pub fn peak_resident_bytes(&self) -> Result<u64> {
        self.memory_figure("VmHWM:")
    }

    /// How much of its resident memory is mapped from files, mostly its code, in bytes (Linux only).
    #[doc(hidden)]
    pub fn resident_file_bytes(&self) -> Result<u64> {
        self.memory_figure("RssFile:")
    }

    fn memory_figure(&self, label: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(label))
            .with_context(|| format!("no {label}"))?;
        Ok(line.trim().trim_end_matches(" kB").parse::<u64>()? * 1024)
    }
}

/// An API server needs about 10 s of one core to start, and may have to share that core.
const START_LIMIT: Duration = Duration::from_secs(240);

impl Drop for Process {
    fn drop(&mut self) {
        let (child, janitor) = self.running.get_mut().unwrap_or_else(PoisonError::into_inner);
        let _ = child.kill();
        *janitor = None;
        let _ = child.wait();
    }
}
