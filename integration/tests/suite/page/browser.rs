//! Headless Chromium, driven by its DevTools protocol over a pipe. It ends when the pipe closes, so it
//! cannot outlive the test.

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use headroom_integration::{Scratch, With, eventually, heavy_turn};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Split};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::SemaphorePermit;

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];

/// The test servers' certificates are made on the spot, and no other host is to be looked for.
const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--ignore-certificate-errors",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--no-first-run",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,900",
];

fn program() -> Option<PathBuf> {
    if let Some(path) = env::var_os("HEADROOM_TEST_BROWSER").filter(|path| !path.is_empty()) {
        return Some(path.into());
    }
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
    NAMES.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).find(|it| it.is_file())
}

/// A browser with one tab.
pub struct Browser {
    _process: Child,
    commands: ChildStdin,
    messages: Split<BufReader<ChildStdout>>,
    sent: u64,
    tab: Value,
    session: Value,
    events: Vec<Value>,
    scratch: Scratch,
    _turn: SemaphorePermit<'static>,
}

impl Browser {
    /// `None` where there is no browser, except in CI.
    pub async fn start(test: &str) -> Result<Option<Self>> {
        let Some(program) = program() else {
            let cause = "no Chromium is on PATH: install it, or set HEADROOM_TEST_BROWSER";
            ensure!(env::var_os("CI").is_none(), "{cause}");
            // Not `eprintln`, which the harness hides for a test that passes.
            writeln!(std::io::stderr(), "\n*** NOT RUN: the page test {test:?}, because {cause} ***")?;
            return Ok(None);
        };
        let (turn, scratch) = (heavy_turn().await, Scratch::new()?);
        let is_root = fs::metadata(scratch.path())?.uid() == 0;
        let mut process = Command::new("sh")
            // The protocol's pipes are the descriptors 3 and 4.
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"])
            .arg(program)
            .args(FLAGS)
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", scratch.path().join("profile").display()))
            .arg("about:blank")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(scratch.path().join("log"))?)
            .kill_on_drop(true)
            .spawn()?;
        let mut browser = Self {
            commands: process.stdin.take().context("no stdin")?,
            messages: BufReader::new(process.stdout.take().context("no stdout")?).split(0),
            _process: process,
            sent: 0,
            tab: Value::Null,
            session: Value::Null,
            events: Vec::new(),
            scratch,
            _turn: turn,
        };
        browser.tab = browser.new_tab().await?;
        let attach = browser.tab.clone().with(json!({"flatten": true}));
        browser.session = browser.send("Target.attachToTarget", attach).await?["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            browser.send(&format!("{domain}.enable"), json!({})).await?;
        }
        Ok(Some(browser))
    }

    pub async fn send(&mut self, method: &str, params: Value) -> Result<Value> {
        self.sent += 1;
        let command = json!({"id": self.sent, "method": method, "params": params});
        let command = command.with(json!({"sessionId": self.session}));
        self.commands.write_all(format!("{command}\0").as_bytes()).await?;
        while let Some(message) = self.messages.next_segment().await? {
            let mut message: Value = serde_json::from_slice(&message)?;
            if message["id"] == self.sent {
                ensure!(message["error"].is_null(), "{method}: {}", message["error"]);
                return Ok(message["result"].take());
            }
            self.events.push(message);
        }
        bail!("the browser has ended:\n{}", fs::read_to_string(self.scratch.path().join("log"))?)
    }

    async fn new_tab(&mut self) -> Result<Value> {
        self.send("Target.createTarget", json!({"url": "about:blank"})).await
    }

    /// Puts another tab in front.
    pub async fn hide(&mut self) -> Result<()> {
        self.new_tab().await?;
        self.until("document.hidden").await
    }

    pub async fn unhide(&mut self) -> Result<()> {
        self.send("Target.activateTarget", self.tab.clone()).await.map(drop)
    }

    /// Loads the page, and waits for its first figures.
    pub async fn open(&mut self, url: &str) -> Result<()> {
        self.send("Page.navigate", json!({"url": url})).await?;
        self.until_shown("#space", "free of").await
    }

    /// Goes to a blank page, so that nothing of this one can be taken for the next.
    pub async fn leave(&mut self) -> Result<()> {
        self.send("Page.navigate", json!({"url": "about:blank"})).await?;
        self.until("!document.querySelector('main')").await
    }

    pub async fn evaluate<T: DeserializeOwned>(&mut self, script: &str) -> Result<T> {
        let mut answer =
            self.send("Runtime.evaluate", json!({"expression": script, "returnByValue": true})).await?;
        ensure!(answer["exceptionDetails"].is_null(), "{script}: {}", answer["result"]["description"]);
        Ok(serde_json::from_value(answer["result"]["value"].take())?)
    }

    pub async fn until(&mut self, condition: &str) -> Result<()> {
        eventually(condition, async || {
            ensure!(self.evaluate::<bool>(condition).await?);
            Ok(())
        })
        .await
    }

    /// The visible text of each element that matches, with single spaces.
    pub async fn texts(&mut self, selector: &str) -> Result<Vec<String>> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.evaluate(&format!(r"{all}.map((it) => it.innerText.trim().replace(/\s+/g, ' '))")).await
    }

    /// Waits until the first element that matches shows `text`.
    pub async fn until_shown(&mut self, selector: &str, text: &str) -> Result<()> {
        eventually(&format!("{selector} shows {text:?}"), async || {
            let texts = self.texts(selector).await?;
            ensure!(texts.first().is_some_and(|first| first.contains(text)), "it shows {texts:?}");
            Ok(())
        })
        .await
    }

    /// Scrolls to the element and moves the mouse to its middle, which is returned as an event's `x` and `y`.
    pub async fn point_at(&mut self, selector: &str) -> Result<Value> {
        let script = format!(
            "{{ const it = document.querySelector({}); it.scrollIntoView({{block: 'center'}});
               const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector)
        );
        let (x, y): (f64, f64) = self.evaluate(&script).await?;
        self.send("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y})).await?;
        Ok(json!({"x": x, "y": y}))
    }

    /// Clicks with the mouse, so an element that is hidden or covered is missed.
    pub async fn click(&mut self, selector: &str) -> Result<()> {
        let place = self.point_at(selector).await?;
        for kind in ["mousePressed", "mouseReleased"] {
            let event = place.clone().with(json!({"type": kind, "button": "left", "clickCount": 1}));
            self.send("Input.dispatchMouseEvent", event).await?;
        }
        Ok(())
    }

    /// Types over the text of a field.
    pub async fn fill(&mut self, selector: &str, text: &str) -> Result<()> {
        // An update of the page can move the field between aiming and clicking.
        eventually(&format!("a click gives {selector} the focus"), async || {
            self.click(selector).await?;
            ensure!(
                self.evaluate::<bool>(&format!("document.activeElement.matches({})", json!(selector)))
                    .await?
            );
            Ok(())
        })
        .await?;
        self.evaluate::<()>("document.activeElement.select()").await?;
        self.send("Input.insertText", json!({"text": text})).await.map(drop)
    }

    pub async fn press_enter(&mut self) -> Result<()> {
        let event = json!({"type": "keyDown", "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"});
        self.send("Input.dispatchKeyEvent", event).await.map(drop)
    }

    async fn events(&mut self) -> Result<&[Value]> {
        // Events are read on the way to an answer.
        self.evaluate::<u8>("0").await?;
        Ok(&self.events)
    }

    /// The URL of each request so far.
    pub async fn requests(&mut self) -> Result<Vec<String>> {
        let sent = self.events().await?.iter().filter(|it| it["method"] == "Network.requestWillBeSent");
        Ok(sent.filter_map(|it| it["params"]["request"]["url"].as_str()).map(String::from).collect())
    }

    /// All that the console has shown: exceptions, failed requests and breaches of the security policy.
    pub async fn console(&mut self) -> Result<Vec<String>> {
        let kinds = ["Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"];
        let shown = self.events().await?.iter().filter(|it| kinds.iter().any(|kind| it["method"] == *kind));
        Ok(shown.map(|it| it["params"].to_string()).collect())
    }
}
