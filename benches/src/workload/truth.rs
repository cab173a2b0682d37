//! What the harness knows of each pool, apart from the service, and the checks that follow from it.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use serde::Deserialize;

use crate::cluster::shape::{self, CLAIM_BYTES, MARGIN_BYTES, Shape, Variant};

#[derive(Clone, Debug)]
pub struct Pool {
    /// `group` or `group/thinpool`.
    pub name: String,
    pub total: i64,
    /// The most that may be granted.
    pub room: i64,
    /// What this run has put there. A report that overtakes a volume's own event counts it twice
    /// for a moment, so the service may rightly see up to this much less than `room`.
    pub placed: i64,
}

#[derive(Clone)]
pub struct Truth {
    pub nodes: Vec<String>,
    pub pools: Vec<Pool>,
    /// In a shape, a node's pool has the node's index. In the user's cluster that is not known,
    /// and others take and free space, so only an answer's form and a pool's size can be checked.
    pub is_exact: bool,
    /// Every node has a volume for a pending claim to bind to, so its pool does not matter.
    has_volumes_to_bind: bool,
    node_indices: HashMap<String, usize>,
}

/// A name that is borrowed from the reply unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Verdict<'a> {
    #[serde(borrow)]
    nodenames: Option<Vec<Text<'a>>>,
    nodes: Option<NodeList>,
    #[serde(default)]
    failed_nodes: HashMap<Text<'a>, Text<'a>>,
    #[serde(default)]
    failed_and_unresolvable_nodes: HashMap<Text<'a>, Text<'a>>,
}

#[derive(Deserialize)]
struct NodeList {
    items: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    metadata: Named,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Score<'a> {
    #[serde(borrow)]
    host: Text<'a>,
    score: i64,
}

/// One pool of `/v1/pools`.
#[derive(Deserialize)]
struct Entry {
    name: String,
    nodes: Vec<String>,
    total: i64,
    available: i64,
}

impl Entry {
    fn list(text: &str) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Listing {
            pools: Vec<Entry>,
        }
        Ok(serde_json::from_str::<Listing>(text).context("cannot read the reply of /v1/pools")?.pools)
    }
}

/// What was asked, as far as it decides the answer.
pub struct Question<'a> {
    pub offered: &'a [usize],
    /// How many the pod has, each of [`CLAIM_BYTES`].
    pub claims: i64,
    pub has_whole_nodes: bool,
    /// What other pods may hold on any one pool, beyond what [`Pool::room`] allows for.
    pub doubt_bytes: i64,
}

impl Truth {
    pub fn of_shape(shape: Shape) -> Self {
        let pool = |(index, disk): (usize, shape::Disk)| Pool {
            name: shape::group_name(index),
            total: disk.total,
            room: disk.free - disk.held,
            placed: 0,
        };
        let pools = shape.disks().into_iter().enumerate().map(pool).collect();
        let truth = Self::new((0..shape.nodes).map(shape::node_name).collect(), pools, true);
        Self { has_volumes_to_bind: shape.variant == Variant::AvailableVolumes, ..truth }
    }

    /// From the text of `/v1/pools`.
    pub fn of_pools(text: &str) -> Result<Self> {
        let pools = Entry::list(text)?;
        let mut nodes: Vec<_> = pools.iter().flat_map(|pool| pool.nodes.clone()).collect();
        nodes.sort();
        nodes.dedup();
        ensure!(!nodes.is_empty(), "the service knows no pool on any node");
        let pool = |Entry { name, total, .. }| Pool { name, total, room: total, placed: 0 };
        Ok(Self::new(nodes, pools.into_iter().map(pool).collect(), false))
    }

    fn new(nodes: Vec<String>, pools: Vec<Pool>, is_exact: bool) -> Self {
        let node_indices = nodes.iter().cloned().zip(0..).collect();
        Self { nodes, pools, is_exact, has_volumes_to_bind: false, node_indices }
    }

    /// Takes a claim's space on `node` for good.
    pub fn place(&mut self, node: usize) {
        self.pools[node].room -= CLAIM_BYTES;
        self.pools[node].placed += CLAIM_BYTES;
    }

    /// Once all is quiet, the text of `/v1/pools` must show each pool's true room to the byte.
    pub fn check_settled(&self, text: &str) -> Result<()> {
        let shown: HashMap<_, _> = Entry::list(text)?.into_iter().map(|it| (it.name, it.available)).collect();
        for Pool { name, room, .. } in &self.pools {
            let available = shown.get(name).with_context(|| format!("{name} is missing"))?;
            ensure!(available == room, "{name} has {available} bytes available, not {room}");
        }
        Ok(())
    }

    /// Gives the nodes that passed, in the reply's order.
    pub fn check_filter(&self, question: &Question, reply: &[u8]) -> Result<Vec<usize>> {
        let verdict: Verdict = serde_json::from_slice(reply).context("not a filter result")?;
        let mut unanswered = Unanswered::new(self, question.offered);
        let passed: Result<Vec<_>> = if question.has_whole_nodes {
            let nodes = verdict.nodes.context("whole Nodes were sent, and none came back")?;
            nodes.items.iter().map(|node| unanswered.take(&node.metadata.name)).collect()
        } else {
            verdict.nodenames.context("no nodenames")?.iter().map(|name| unanswered.take(&name.0)).collect()
        };
        let passed = passed?;
        let needed = if self.has_volumes_to_bind { 0 } else { question.claims * CLAIM_BYTES };
        for &node in passed.iter().filter(|_| self.is_exact) {
            let room = self.pools[node].room;
            ensure!(room >= needed, "over-granted: {} passed with {room} bytes", self.nodes[node]);
        }
        for (Text(name), Text(reason)) in
            verdict.failed_nodes.iter().chain(&verdict.failed_and_unresolvable_nodes)
        {
            let node = unanswered.take(name)?;
            ensure!(needed > 0, "{name} was refused to a pod that needs no space: {reason:?}");
            if self.is_exact {
                let room = self.pools[node].room - self.pools[node].placed - question.doubt_bytes;
                ensure!(room < needed, "{name} was refused with {room} bytes to spare: {reason:?}");
                ensure!(reason.contains("does not have enough space"), "{name} was refused for {reason:?}");
            }
        }
        unanswered.finish()?;
        Ok(passed)
    }

    /// Gives the nodes with the best score.
    pub fn check_prioritize(&self, question: &Question, reply: &[u8]) -> Result<Vec<usize>> {
        let scores: Vec<Score> = serde_json::from_slice(reply).context("not a list of scores")?;
        let best_score = scores.iter().map(|entry| entry.score).max();
        let (mut unanswered, mut best) = (Unanswered::new(self, question.offered), Vec::new());
        for Score { host: Text(name), score } in scores {
            let node = unanswered.take(&name)?;
            let expected = self.possible_scores(question, node);
            ensure!(expected.contains(&score), "{name} scored {score}, not {expected:?}");
            if Some(score) == best_score {
                best.push(node);
            }
        }
        unanswered.finish()?;
        Ok(best)
    }

    fn possible_scores(&self, question: &Question, node: usize) -> RangeInclusive<i64> {
        if question.claims == 0 {
            return 0..=0;
        }
        if self.has_volumes_to_bind {
            return 10..=10;
        }
        if !self.is_exact {
            return 0..=10;
        }
        let Pool { total, room, placed, .. } = self.pools[node];
        let left = room - CLAIM_BYTES;
        score(left - placed - question.doubt_bytes - MARGIN_BYTES, total)..=score(left, total)
    }
}

/// The documented default score of a pool that would have `left` bytes.
pub fn score(left: i64, total: i64) -> i64 {
    let percent = (left as f64 / total as f64 * 100.0).trunc();
    (percent.max(1.0).log2().round() as i64).clamp(1, 10)
}

/// Sees that each offered node is answered exactly once, and no other.
struct Unanswered<'a> {
    truth: &'a Truth,
    is_open: Vec<bool>,
}

impl<'a> Unanswered<'a> {
    fn new(truth: &'a Truth, offered: &[usize]) -> Self {
        let mut is_open = vec![false; truth.nodes.len()];
        offered.iter().for_each(|&node| is_open[node] = true);
        Self { truth, is_open }
    }

    fn take(&mut self, name: &str) -> Result<usize> {
        match self.truth.node_indices.get(name) {
            Some(&node) if std::mem::take(&mut self.is_open[node]) => Ok(node),
            _ => bail!("{name:?} is answered twice, or was not offered"),
        }
    }

    fn finish(self) -> Result<()> {
        match self.is_open.iter().position(|&is_open| is_open) {
            Some(node) => bail!("{} was offered and is not answered", self.truth.nodes[node]),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use headroom_integration::GI;
    use serde_json::{Value, json};

    use super::*;

    const QUESTION: Question =
        Question { offered: &[0, 1], claims: 1, has_whole_nodes: false, doubt_bytes: 0 };
    const NO_SPACE: &str = "the group does not have enough space";

    fn truth() -> Truth {
        let pool = |room| Pool { name: format!("vg-{room}"), total: 100 * GI, room, placed: 0 };
        Truth::new(
            ["roomy", "full", "other"].map(String::from).into(),
            [100 * GI, GI, GI].map(pool).into(),
            true,
        )
    }

    fn assert_caught(outcome: Result<Vec<usize>>, complaint: &str) {
        let error = outcome.expect_err(complaint).to_string();
        assert!(error.contains(complaint), "{error}");
    }

    #[test]
    fn each_kind_of_wrong_verdict_is_caught() {
        let check = |reply: Value| truth().check_filter(&QUESTION, reply.to_string().as_bytes());
        assert_eq!(check(json!({"nodenames": ["roomy"], "failedNodes": {"full": NO_SPACE}})).unwrap(), [0]);
        for (reply, complaint) in [
            (json!({"nodenames": ["roomy", "full"]}), "over-granted"),
            (json!({"nodenames": [], "failedNodes": {"roomy": NO_SPACE, "full": NO_SPACE}}), "to spare"),
            (json!({"nodenames": ["roomy"], "failedNodes": {"full": "timed out"}}), "refused for"),
            (json!({"nodenames": ["roomy"]}), "not answered"),
            (json!({"nodenames": ["roomy", "roomy"]}), "twice"),
            (json!({"nodenames": ["roomy", "other"]}), "not offered"),
            (json!({"nodenames": ["roomy"], "error": "broken"}), "not a filter result"),
        ] {
            assert_caught(check(reply), complaint);
        }
    }

    #[test]
    fn a_leaked_byte_is_caught() {
        let check = |leaked: i64| {
            let entry = |pool: &Pool| json!({"name": pool.name, "nodes": [], "total": pool.total, "available": pool.room - leaked});
            truth().check_settled(
                &json!({"pools": truth().pools.iter().map(entry).collect::<Vec<_>>()}).to_string(),
            )
        };
        assert!(check(0).is_ok() && check(1).is_err());
    }

    #[test]
    fn a_wrong_or_missing_score_is_caught() {
        let check = |reply: Value| truth().check_prioritize(&QUESTION, reply.to_string().as_bytes());
        let scores = |roomy| json!([{"host": "full", "score": 1}, {"host": "roomy", "score": roomy}]);
        assert_eq!(check(scores(6)).unwrap(), [0]);
        assert_caught(check(scores(5)), "scored 5");
        assert_caught(check(scores(7)), "scored 7");
        assert_caught(check(json!([{"host": "roomy", "score": 6}])), "not answered");
    }
}
