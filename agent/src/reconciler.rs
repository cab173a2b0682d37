//! The actor that the watchers feed. It runs one pass at a time.
//!
//! A pass takes the `Worker` with it, so it sees resources that hold still. Changes that arrive
//! meanwhile wait here, and the mailbox stays free for the probes.

use std::time::Instant;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, SpawnHandle, WrapFuture};
use tokio::sync::oneshot;

use crate::cluster::Change;
use crate::passes::{NotReady, Worker};
use crate::plan::group_status::Presence;

pub struct Reconciler {
    /// Absent during a pass.
    worker: Option<Box<Worker>>,
    changes: Vec<Change>,
    presence: Option<Presence>,
    readiness: Result<(), NotReady>,
    alarm: Option<SpawnHandle>,
    stop: Option<oneshot::Sender<()>>,
}

impl Reconciler {
    pub fn new(worker: Worker) -> Self {
        let readiness = worker.readiness();
        Self {
            worker: Some(worker.into()),
            changes: Vec::new(),
            presence: None,
            readiness,
            alarm: None,
            stop: None,
        }
    }

    fn advance(&mut self, context: &mut Context<Self>) {
        let Some(mut worker) = self.worker.take() else { return };
        self.alarm.take().map(|alarm| context.cancel_future(alarm));
        self.changes.drain(..).for_each(|change| worker.absorb(change));
        if let Some(presence) = self.presence.take() {
            worker.set_presence(presence);
        }
        self.readiness = worker.readiness();

        if let Some(stopped) = self.stop.take() {
            actix::spawn(async move {
                worker.sign_off().await;
                stopped.send(())
            });
        } else if let Some(job) = worker.next_job() {
            let pass = async move {
                worker.run(job).await;
                // Passes with nothing to do never wait, and a long run of them would starve the watchers.
                tokio::task::yield_now().await;
                worker
            };
            context.spawn(pass.into_actor(self).map(|worker, this, context| {
                this.worker = Some(worker);
                this.advance(context);
            }));
        } else {
            let wait = worker.next_due().map(|due| due.saturating_duration_since(Instant::now()));
            self.alarm = wait.map(|wait| {
                context.run_later(wait, |this, context| {
                    this.alarm = None;
                    this.advance(context);
                })
            });
            self.worker = Some(worker);
        }
    }
}

impl Actor for Reconciler {
    type Context = Context<Self>;
}

impl Handler<Change> for Reconciler {
    type Result = ();

    fn handle(&mut self, change: Change, context: &mut Context<Self>) {
        self.changes.push(change);
        self.advance(context);
    }
}

impl Message for Presence {
    type Result = ();
}

impl Handler<Presence> for Reconciler {
    type Result = ();

    fn handle(&mut self, presence: Presence, context: &mut Context<Self>) {
        self.presence = Some(presence);
        self.advance(context);
    }
}

/// Asks whether the agent can do its work, and if not, why.
pub struct Readiness;

impl Message for Readiness {
    type Result = Result<(), NotReady>;
}

impl Handler<Readiness> for Reconciler {
    type Result = Result<(), NotReady>;

    fn handle(&mut self, _: Readiness, _: &mut Context<Self>) -> Self::Result {
        self.readiness.clone()
    }
}

struct Stop(oneshot::Sender<()>);

impl Message for Stop {
    type Result = ();
}

impl Handler<Stop> for Reconciler {
    type Result = ();

    fn handle(&mut self, Stop(stopped): Stop, context: &mut Context<Self>) {
        self.stop = Some(stopped);
        self.advance(context);
    }
}

/// Lets the pass in progress finish and starts no other. `None` if the actor had died.
pub async fn stop(reconciler: &Addr<Reconciler>) -> Option<()> {
    let (stopped, wait) = oneshot::channel();
    reconciler.do_send(Stop(stopped));
    wait.await.ok()
}
