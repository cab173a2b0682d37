//! kube-scheduler's loop: filter, prioritize and select, one pod at a time.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use headroom_integration::full_size;
use serde_json::json;

use super::guard;
use super::timing::{Call, Pace};
use super::truth::{Question, Truth};
use crate::cluster::shape::{self, CLAIM_BYTES, NAMESPACE};
use crate::connection::Connection;
use crate::floor::Floor;
use crate::service::Service;

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// How many nodes each pod is offered, if not all.
    pub offered: Option<usize>,
    pub has_whole_nodes: bool,
    pub claims: Claims,
    /// A pod's node is chosen by a pin that the guard admits, and that is timed. It needs `fills`.
    pub is_guarded: bool,
    /// Each claim is placed once and keeps its space. Otherwise the claims take turns for ever,
    /// each replacing its own hold, so that the cluster keeps its shape.
    pub fills: bool,
}

/// How many each pod has.
#[derive(Clone, Copy, Default)]
pub enum Claims {
    None = 0,
    #[default]
    One = 1,
    Two = 2,
}

pub struct Round {
    pub began: Instant,
    pub calls: Vec<(Call, Duration)>,
    /// The indices of the claim and of its node, unless every node was refused.
    pub placement: Option<(usize, usize)>,
}

pub struct SchedulerLoop {
    connection: Connection,
    /// Gets every request too, right after the service.
    floor: Option<Floor>,
    style: Style,
    truth: Truth,
    /// As JSON, like `nodes`.
    pods: Vec<String>,
    nodes: Vec<String>,
    order: Vec<usize>,
    random: fastrand::Rng,
    rounds: usize,
}

impl SchedulerLoop {
    pub fn new(service: &Service, style: Style, seed: u64) -> Result<Self> {
        let truth = service.truth.clone();
        let pod = |claims: &[(String, String)]| {
            let names: Vec<&str> = claims.iter().map(|(_, name)| name.as_str()).collect();
            let mut pod = full_size::pod(&claims[0].0, names[0], &names);
            if style.fills && service.writer.is_some() {
                // With a UID, the service would look for the pod, find none, and end its offer before the pin.
                pod["metadata"]["uid"].take();
            }
            pod.to_string()
        };
        let pods: Vec<_> = match style.claims {
            Claims::None => vec![full_size::pod(NAMESPACE, "plain", &[]).to_string()],
            some => service.pending.chunks_exact(some as usize).map(pod).collect(),
        };
        ensure!(!pods.is_empty(), "the scheduler's loop needs a pending claim: name one with --claim");
        let node = |(index, name): (usize, &String)| {
            if !style.has_whole_nodes {
                return json!(name).to_string();
            }
            let mut node = shape::node(index);
            node["metadata"]["name"] = json!(name);
            node.to_string()
        };
        let mut connection = Connection::open(&service.api)?;
        ensure!(connection.is_http2() || service.headroom.is_none(), "the service does not offer HTTP/2");
        // A connection that has sent no request yet is closed within seconds.
        connection.get("/status")?;
        Ok(Self {
            nodes: truth.nodes.iter().enumerate().map(node).collect(),
            order: (0..truth.nodes.len()).collect(),
            connection,
            floor: None,
            random: fastrand::Rng::with_seed(seed),
            rounds: 0,
            style,
            truth,
            pods,
        })
    }

    pub fn beside(self, floor: Option<Floor>) -> Self {
        Self { floor, ..self }
    }

    /// Schedules the next pod, and checks each answer while the clock is stopped.
    pub fn round(&mut self, pace: &mut Pace) -> Result<Round> {
        let pod = self.rounds % self.pods.len();
        self.rounds += 1;
        // kube-scheduler's parallel filters finish in no fixed order.
        self.random.shuffle(&mut self.order);
        let offered = self.order[..self.style.offered.unwrap_or(usize::MAX).min(self.order.len())].to_vec();

        let mut round = Round { began: Instant::now(), calls: Vec::new(), placement: None };
        let mut candidates = self.ask(Call::Filter, pod, &offered, pace, &mut round)?;
        if candidates.len() > 1 {
            candidates = self.ask(Call::Prioritize, pod, &candidates, &mut Pace::Closed, &mut round)?;
        }
        if let Some(node) = self.random.choice(candidates) {
            if self.style.is_guarded {
                self.pin(pod, node, &mut round)?;
            } else {
                self.select(pod, node)?;
            }
            if self.style.fills {
                self.truth.place(node);
            }
            round.placement = Some((pod, node));
        }
        Ok(round)
    }

    fn ask(
        &mut self,
        call: Call,
        pod: usize,
        offered: &[usize],
        pace: &mut Pace,
        round: &mut Round,
    ) -> Result<Vec<usize>> {
        let (body, question) = (self.body(pod, offered), self.question(offered));
        let path = format!("/scheduler/{}", call.name());
        let began = pace.wait();
        let reply = self.connection.post(&path, body.clone()).context(call.name())?;
        round.calls.push((call, began.elapsed()));

        let (nodes, floor_call) = if call == Call::Filter {
            round.began = began;
            (self.truth.check_filter(&question, &reply), Call::FilterFloor)
        } else {
            (self.truth.check_prioritize(&question, &reply), Call::PrioritizeFloor)
        };
        if let Some(floor) = &mut self.floor {
            round.calls.push((floor_call, floor.time(&body, reply.len())?));
        }
        nodes.with_context(|| format!("wrong answer to {} in round {}", call.name(), self.rounds))
    }

    /// Narrows the pod's hold to its node by a prioritize of that node alone, untimed. A real pin
    /// does the same, but at a moment that the harness cannot know, which would blunt the checks.
    fn select(&mut self, pod: usize, node: usize) -> Result<()> {
        self.connection.post("/scheduler/prioritize", self.body(pod, &[node])).context("select").map(drop)
    }

    /// Asks the guard as the API server does when the scheduler pins the pod's claim.
    fn pin(&mut self, pod: usize, node: usize, round: &mut Round) -> Result<()> {
        let claim = shape::claim(&shape::pending_name(pod), CLAIM_BYTES);
        let body = Bytes::from(guard::review_of_pin(claim, &self.truth.nodes[node]).to_string());
        let began = Instant::now();
        let reply = self.connection.post("/admission/claims", body.clone()).context("guard")?;
        round.calls.push((Call::Guard, began.elapsed()));
        if let Some(floor) = &mut self.floor {
            round.calls.push((Call::GuardFloor, floor.time(&body, reply.len())?));
        }
        guard::check_allowed(&reply)
    }

    fn question<'a>(&self, offered: &'a [usize]) -> Question<'a> {
        let claims = self.style.claims as i64;
        let other_holds = if self.style.fills { 0 } else { claims * (self.pods.len() as i64 - 1) };
        Question {
            offered,
            claims,
            has_whole_nodes: self.style.has_whole_nodes,
            doubt_bytes: other_holds * CLAIM_BYTES,
        }
    }

    fn body(&self, pod: usize, offered: &[usize]) -> Bytes {
        let nodes = offered.iter().map(|&node| self.nodes[node].as_str()).collect::<Vec<_>>().join(",");
        let pod = &self.pods[pod];
        if self.style.has_whole_nodes {
            format!(r#"{{"Pod":{pod},"Nodes":{{"metadata":{{}},"items":[{nodes}]}},"NodeNames":null}}"#)
                .into()
        } else {
            format!(r#"{{"Pod":{pod},"Nodes":null,"NodeNames":[{nodes}]}}"#).into()
        }
    }
}
