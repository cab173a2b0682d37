//! Following the logs of chosen pods, through new pods, restarts and lost connections.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use headroom_cluster::names::is_dns_label;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod};
use kube::api::LogParams;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use super::log_line::Interest;
use super::output::{Line, Screen};
use super::retry::{EndlessWatch, Retry, has_objects};

/// The rest of a longer line is dropped, so that a pod cannot fill this process's memory.
const LINE_LIMIT: u64 = 64 << 10;

/// Pods whose logs are wanted: `[NAMESPACE:]POD` or `[NAMESPACE:]SELECTOR`.
#[derive(Clone, Debug, PartialEq)]
pub struct LoggedPods {
    /// `None` for every namespace, once the default is filled in.
    pub namespace: Option<String>,
    pub pods: String,
}

impl std::str::FromStr for LoggedPods {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (namespace, pods) =
            text.split_once(':').map_or((None, text), |(first, rest)| (Some(first), rest));
        ensure!(
            namespace.is_none_or(is_dns_label) && !pods.is_empty(),
            "expected [NAMESPACE:]POD or [NAMESPACE:]KEY=VALUE"
        );
        Ok(Self { namespace: namespace.map(String::from), pods: pods.into() })
    }
}

impl LoggedPods {
    /// Whether the cluster will list the pods. Also says if there are any now.
    pub async fn probe(&self, client: &Client) -> kube::Result<bool> {
        has_objects(&self.api(client), self.config()).await
    }

    fn api(&self, client: &Client) -> Api<Pod> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        }
    }

    fn config(&self) -> watcher::Config {
        let config = watcher::Config::default();
        if self.pods.contains(['=', '(', '!']) {
            config.labels(&self.pods)
        } else {
            config.fields(&format!("metadata.name={}", self.pods.trim_start_matches("pod/")))
        }
    }
}

impl std::fmt::Display for LoggedPods {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "the logs of {} in {}", self.pods, self.namespace.as_deref().unwrap_or("any namespace"))
    }
}

/// What the followers of all containers share.
pub struct Logs {
    client: Client,
    screen: Screen,
    interest: Interest,
    started: Instant,
    /// The containers that have a follower, so that two selectors do not show one twice.
    followed: RefCell<HashSet<ContainerKey>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ContainerKey {
    pod_uid: String,
    name: String,
}

/// What a pod's status says about a container. Any change means that there may be more to read.
#[derive(Clone, Copy, PartialEq)]
struct Run {
    restarts: i32,
    is_running: bool,
    has_log: bool,
}

impl Run {
    fn of(status: &ContainerStatus) -> Self {
        let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());
        let has_ended =
            |state: &Option<ContainerState>| state.as_ref().is_some_and(|it| it.terminated.is_some());
        let has_log = is_running || has_ended(&status.state) || has_ended(&status.last_state);
        Self { restarts: status.restart_count, is_running, has_log }
    }
}

impl Logs {
    /// Lines are shown from a second before `started`.
    pub fn new(client: Client, screen: Screen, interest: Interest, started: Instant) -> Rc<Self> {
        Rc::new(Self { client, screen, interest, started, followed: RefCell::default() })
    }

    pub async fn follow(self: Rc<Self>, wanted: LoggedPods) {
        let mut pods = EndlessWatch::new(wanted.api(&self.client), wanted.config(), wanted.to_string());
        // Dropping a sender ends its follower, after the lines that are on their way.
        let mut runs = HashMap::<ContainerKey, watch::Sender<Run>>::new();
        let mut listed = HashSet::new();
        loop {
            match pods.next(&self.screen).await {
                Event::Init => listed.clear(),
                Event::InitApply(pod) => {
                    listed.extend(pod.uid());
                    self.update(&mut runs, &pod);
                }
                Event::InitDone => runs.retain(|key, _| listed.contains(&key.pod_uid)),
                Event::Apply(pod) => self.update(&mut runs, &pod),
                Event::Delete(pod) => runs.retain(|key, _| pod.metadata.uid.as_ref() != Some(&key.pod_uid)),
            }
        }
    }

    fn update(self: &Rc<Self>, runs: &mut HashMap<ContainerKey, watch::Sender<Run>>, pod: &Pod) {
        let lists = pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
        let statuses: Vec<_> = lists.flatten().flatten().collect();
        for status in &statuses {
            let key = ContainerKey { pod_uid: pod.uid().unwrap_or_default(), name: status.name.clone() };
            let run = Run::of(status);
            if let Some(sender) = runs.get(&key) {
                sender.send_if_modified(|known| std::mem::replace(known, run) != run);
            } else if self.followed.borrow_mut().insert(key.clone()) {
                let (sender, receiver) = watch::channel(run);
                runs.insert(key.clone(), sender);
                let suffix = if statuses.len() > 1 { format!("/{}", status.name) } else { String::new() };
                let follower = Follower {
                    api: Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default()),
                    label: pod.name_any() + &suffix,
                    pod: pod.name_any(),
                    key,
                    cursor: Cursor::default(),
                    retry: Retry::default(),
                    logs: self.clone(),
                };
                tokio::task::spawn_local(follower.follow(receiver));
            }
        }
    }
}

/// Reads one container's log.
struct Follower {
    logs: Rc<Logs>,
    api: Api<Pod>,
    pod: String,
    key: ContainerKey,
    label: String,
    cursor: Cursor,
    retry: Retry,
}

impl Follower {
    async fn follow(mut self, mut runs: watch::Receiver<Run>) {
        let mut restarts = runs.borrow().restarts;
        loop {
            let run = *runs.borrow_and_update();
            if std::mem::replace(&mut restarts, run.restarts) < run.restarts {
                self.logs.screen.show(vec![Line::notice(format!("{} restarted", self.label))]).await;
            }
            let outcome = if run.has_log { self.read().await } else { Ok(()) };
            if let Err(error) = &outcome {
                self.retry.report(&self.logs.screen, &format!("the log of {}", self.label), error).await;
            }
            let expects_more = run.is_running || outcome.is_err();
            tokio::select! {
                changed = runs.changed() => if changed.is_err() { break },
                () = tokio::time::sleep(self.retry.next_pause()), if expects_more => {}
            }
        }
        self.logs.followed.borrow_mut().remove(&self.key);
    }

    async fn read(&mut self) -> Result<()> {
        // An age, unlike a time, means the same on the node's clock.
        let age = self.logs.started.elapsed().as_secs() as i64 + 1;
        let params = LogParams {
            container: Some(self.key.name.clone()),
            follow: true,
            timestamps: true,
            since_time: self.cursor.rewind(),
            since_seconds: self.cursor.last.is_none().then_some(age),
            ..Default::default()
        };
        let mut stream = pin!(self.api.log_stream(&self.pod, &params).await?);
        while let Some(line) = read_line(&mut stream).await? {
            let stamped = line.split_once(' ').and_then(|(time, text)| Some((time.parse().ok()?, text)));
            if stamped.is_none_or(|(time, _)| self.cursor.is_new(time)) {
                if stamped.is_some() {
                    self.retry = Retry::default();
                }
                let (time, text) = stamped.unwrap_or((Timestamp::now(), &line));
                let shown = self.logs.interest.render(Line::stamped(time, &self.label), text);
                self.logs.screen.show(shown.into_iter().collect()).await;
            }
        }
        Ok(())
    }
}

async fn read_line(stream: &mut (impl AsyncBufRead + Unpin)) -> std::io::Result<Option<String>> {
    let mut line = Vec::new();
    if stream.take(LINE_LIMIT).read_until(b'\n', &mut line).await? == 0 {
        return Ok(None);
    }
    // A log is not a file with one encoding: it may hold any bytes, and every line is still shown.
    let mut text = String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned();
    if line.len() as u64 == LINE_LIMIT && !line.ends_with(b"\n") {
        text.push('…');
        while !line.is_empty() && !line.ends_with(b"\n") {
            line.clear();
            stream.take(LINE_LIMIT).read_until(b'\n', &mut line).await?;
        }
    }
    Ok(Some(text))
}

/// How far a log has been shown. The API resumes only at a whole second, so some lines come twice.
#[derive(Default)]
struct Cursor {
    last: Option<Timestamp>,
    /// How many lines had exactly the time `last`.
    shown_at_last: usize,
    /// While old lines are coming again: how many of those with the time `last` are still to come.
    repeats_left: Option<usize>,
}

impl Cursor {
    /// Starts a new connection, and gives the time to ask from.
    fn rewind(&mut self) -> Option<Timestamp> {
        self.repeats_left = self.last.map(|_| self.shown_at_last);
        self.last
    }

    fn is_new(&mut self, time: Timestamp) -> bool {
        let time = Some(time);
        match &mut self.repeats_left {
            Some(left @ 1..) if time <= self.last => {
                *left -= usize::from(time == self.last);
                return false;
            }
            // Only a replay is filtered: live lines of stdout and stderr can be slightly out of order.
            _ => self.repeats_left = None,
        }
        if time > self.last {
            (self.last, self.shown_at_last) = (time, 0);
        }
        self.shown_at_last += usize::from(time == self.last);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_is_skipped_up_to_the_very_line() {
        let mut cursor = Cursor::default();
        let mut connection = |times: &[i64]| {
            cursor.rewind();
            let is_new = |time: &i64| cursor.is_new(Timestamp::from_millisecond(*time).unwrap());
            times.iter().copied().filter(is_new).collect::<Vec<_>>()
        };
        assert_eq!(connection(&[1, 3, 2, 3]), [1, 3, 2, 3]);
        assert_eq!(connection(&[1, 3, 2, 3, 3, 4]), [3, 4]);
        assert_eq!(connection(&[9]), [9]);
    }

    #[tokio::test]
    async fn an_endless_line_is_cut_and_bad_bytes_are_replaced() {
        let input = [&b"x".repeat(200_000)[..], b"\nnext\xff\r\nlast"].concat();
        let mut stream = &input[..];
        assert_eq!(read_line(&mut stream).await.unwrap().unwrap(), "x".repeat(LINE_LIMIT as usize) + "…");
        assert_eq!(read_line(&mut stream).await.unwrap().unwrap(), "next\u{fffd}");
        assert_eq!(read_line(&mut stream).await.unwrap().unwrap(), "last");
        assert_eq!(read_line(&mut stream).await.unwrap(), None);
    }

    #[test]
    fn pods_are_chosen_by_name_or_by_a_selector() {
        let config = |text: &str| text.parse::<LoggedPods>().unwrap().config();
        assert_eq!(config("shop:db-0").field_selector.unwrap(), "metadata.name=db-0");
        assert_eq!(
            config("example.com/app=db,tier!=test").label_selector.unwrap(),
            "example.com/app=db,tier!=test"
        );
        assert!("a/b:db-0".parse::<LoggedPods>().is_err() && "shop:".parse::<LoggedPods>().is_err());
    }
}
