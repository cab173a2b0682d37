//! The rows that need nothing but services on snapshots.

use std::collections::HashMap;
use std::thread;

use anyhow::{Context, Result};

use super::args::{Args, Row};
use crate::cluster::shape::{AVAILABLE_PER_NODE, Shape, Variant};
use crate::floor::Floor;
use crate::load::{Load, Workload};
use crate::progress::progress;
use crate::report::{Limit, Point, Report, Run, Target};
use crate::runtime::joined;
use crate::service::{Service, Source};
use crate::usage::Observer;
use crate::workload::scheduler::{Claims, SchedulerLoop, Style};
use crate::workload::timing::{Call, Pace, Timings};

/// Rounds that one side runs before the other has its turn. The first turn only warms up.
const TURN: usize = 20;

/// Each timed call, with the same request at the floor.
const CALLS: [(Call, Call); 2] =
    [(Call::Filter, Call::FilterFloor), (Call::Prioritize, Call::PrioritizeFloor)];

struct Bench<'a> {
    args: &'a Args,
    usual: Shape,
    services: HashMap<Shape, Service>,
    report: &'a mut Report,
}

struct Side {
    name: String,
    shape: Shape,
    style: Style,
    has_floor: bool,
}

impl Side {
    fn new(name: impl Into<String>, shape: Shape) -> Self {
        Self { name: name.into(), shape, style: Style::default(), has_floor: false }
    }

    fn beside_floor(shape: Shape) -> Self {
        Self { has_floor: true, ..Self::new(format!("{} nodes", shape.nodes), shape) }
    }
}

pub fn measure(args: &Args, seed: u64, report: &mut Report) -> Result<()> {
    let usual = Shape::usual(seed, args.nodes);
    let many_holds = Shape { holds: 10 * usual.holds, ..usual };
    let many_volumes = Shape { volumes: 10 * usual.volumes, ..usual };
    let [fiftieth, tenth, fifth, tenfold] =
        [usual.nodes / 50, usual.nodes / 10, usual.nodes / 5, usual.nodes * 10]
            .map(|nodes| Shape::usual(seed, nodes));
    let variants = variants(usual);
    // Each of the guard's pins takes a claim for good.
    let guarded = Shape { pending: args.rounds + 2 * TURN, ..usual };
    let needs: [(Row, &[Shape]); 9] = [
        (Row::Variants, &[usual]),
        (Row::Variants, &variants.each_ref().map(|side| side.shape)),
        (Row::Guard, &[guarded]),
        (Row::Floor, &[usual, fiftieth, fifth]),
        (Row::NoClaims, &[usual]),
        (Row::Holds, &[usual, many_holds]),
        (Row::Volumes, &[usual, many_volumes]),
        (Row::Scale, &[usual, tenfold]),
        (Row::Sample, &[usual, tenth]),
    ];
    let shapes =
        needs.iter().filter(|(row, _)| args.wants(*row)).flat_map(|(_, shapes)| shapes.iter().copied());
    let mut bench = Bench { args, usual, services: start_all(shapes)?, report };

    if args.wants(Row::Floor) {
        for (shape, limit) in [(fiftieth, 3.0), (fifth, 3.0), (usual, 2.0)] {
            bench.against_floor(shape, limit)?;
        }
    }
    if args.wants(Row::Variants) {
        for side in variants {
            let [run, base] =
                bench.take_turns([side, Side::new("one Deckhouse claim", usual)], args.rounds)?;
            CALLS.into_iter().try_for_each(|(call, _)| bench.judge(call, &run, &base, 1.3))?;
        }
    }
    if args.wants(Row::Guard) {
        bench.guard(guarded)?;
    }
    if args.wants(Row::NoClaims) {
        let style = Style { claims: Claims::None, ..Style::default() };
        let plain = Side { style, ..Side::new("a pod with no claims", usual) };
        bench.compare_filters(Side::new("a pod with a claim", usual), plain, 2.5)?;
    }
    for (row, name, shape) in [(Row::Holds, "holds", many_holds), (Row::Volumes, "volumes", many_volumes)] {
        if args.wants(row) {
            let side = Side::new(format!("10 times the {name}"), shape);
            bench.compare_filters(side, Side::new("the usual shape", usual), 1.2)?;
        }
    }
    if args.wants(Row::Scale) {
        bench.scale(tenfold)?;
    }
    if args.wants(Row::Sample) {
        bench.sample(tenth)?;
    }
    if args.wants(Row::Workloads) {
        bench.workloads()?;
    }
    Ok(())
}

fn variants(usual: Shape) -> [Side; 5] {
    let side = |name: &str, variant, pending| Side::new(name, Shape { variant, pending, ..usual });
    let two_claims = Style { claims: Claims::Two, ..Style::default() };
    let available = format!("{} Available volumes", AVAILABLE_PER_NODE * usual.nodes);
    [
        Side { style: two_claims, ..side("two claims", Variant::Usual, 2 * usual.pending) },
        side("TopoLVM", Variant::TopoLvm, usual.pending),
        side("CSIStorageCapacity", Variant::Capacity, usual.pending),
        side("attach limits", Variant::AttachLimits, usual.pending),
        // With no more claims than a node has volumes, each is sure of one everywhere.
        side(&available, Variant::AvailableVolumes, AVAILABLE_PER_NODE),
    ]
}

/// Side by side, since the large snapshots take a while to write and to load.
fn start_all(shapes: impl Iterator<Item = Shape>) -> Result<HashMap<Shape, Service>> {
    thread::scope(|scope| {
        let mut starts = HashMap::new();
        for shape in shapes {
            starts
                .entry(shape)
                .or_insert_with(|| scope.spawn(move || Service::start(shape, Source::Snapshot)));
        }
        let _bar = (!starts.is_empty()).then(|| progress("starting Headroom on each snapshot", 0));
        starts.into_iter().map(|(shape, start)| Ok((shape, joined(start)?))).collect()
    })
}

impl Bench<'_> {
    fn against_floor(&mut self, shape: Shape, limit: f64) -> Result<()> {
        let [run] = self.take_turns([Side::beside_floor(shape)], self.args.rounds)?;
        self.plot(shape, &run);
        CALLS.into_iter().try_for_each(|calls| self.judge_by_floor(calls, &run, limit))
    }

    fn guard(&mut self, shape: Shape) -> Result<()> {
        let style = Style { is_guarded: true, fills: true, ..Style::default() };
        let side = Side { style, name: "a pin after its filter".into(), ..Side::beside_floor(shape) };
        let [run] = self.take_turns([side], self.args.rounds)?;
        self.judge_by_floor((Call::Guard, Call::GuardFloor), &run, 1.5)
    }

    fn judge_by_floor(&mut self, (call, floor): (Call, Call), run: &Run, limit: f64) -> Result<()> {
        let (name, limit) = (format!("{} p50, {}", call.name(), run.name), Limit::AtMost(limit));
        self.report.judge(Target::ratio(name, run.p50(call)?, "the floor", run.p50(floor)?, limit));
        Ok(())
    }

    fn compare_filters(&mut self, side: Side, base: Side, limit: f64) -> Result<()> {
        let [run, base] = self.take_turns([side, base], self.args.rounds)?;
        self.judge(Call::Filter, &run, &base, limit)
    }

    fn scale(&mut self, tenfold: Shape) -> Result<()> {
        let sides = [tenfold, self.usual].map(Side::beside_floor);
        let [run, base] = self.take_turns(sides, self.args.rounds / 4)?;
        CALLS.into_iter().try_for_each(|(call, _)| self.judge(call, &run, &base, 12.0))?;
        let name = format!("resident memory, {}", run.name);
        let target = Target::ratio(name, run.resident()?, &base.name, base.resident()?, Limit::AtMost(12.0));
        self.report.judge(target);
        self.plot(tenfold, &run);
        Ok(())
    }

    fn sample(&mut self, tenth: Shape) -> Result<()> {
        let style = Style { offered: Some(tenth.nodes), ..Style::default() };
        let side = |shape: Shape| Side {
            style,
            ..Side::new(format!("{} of {} nodes", tenth.nodes, shape.nodes), shape)
        };
        let [run, base] = self.take_turns([self.usual, tenth].map(side), self.args.rounds)?;
        CALLS.into_iter().try_for_each(|(call, _)| self.judge(call, &run, &base, 1.3))
    }

    fn workloads(&mut self) -> Result<()> {
        let rounds = self.args.rounds;
        // A fresh service, since the other rows have left holds that would blunt the checks.
        let mut service = Service::start(self.usual, Source::Snapshot)?;
        for (workload, rounds) in [
            (Workload::Reservations, 10 * rounds),
            (Workload::Names, rounds),
            (Workload::WholeNodes, rounds.div_ceil(30)),
        ] {
            self.report.runs.push(Load::closed(workload, rounds).run(&mut service, self.usual.seed)?);
        }
        service.check_for_leaks()
    }

    fn judge(&mut self, call: Call, run: &Run, base: &Run, limit: f64) -> Result<()> {
        let name = format!("{} p50, {}", call.name(), run.name);
        self.report.judge(Target::ratio(
            name,
            run.p50(call)?,
            &base.name,
            base.p50(call)?,
            Limit::AtMost(limit),
        ));
        Ok(())
    }

    fn plot(&mut self, shape: Shape, run: &Run) {
        self.report.curve.push(Point { nodes: shape.nodes, latencies: run.latencies.clone() });
    }

    fn take_turns<const N: usize>(&mut self, sides: [Side; N], rounds: usize) -> Result<[Run; N]> {
        let names: Vec<_> = sides.iter().map(|side| side.name.as_str()).collect();
        let (turn, turns) = (TURN.min(rounds), rounds.div_ceil(TURN));
        let bar = progress(&names.join(" against "), turns + 1);
        let mut players = Vec::new();
        for side in &sides {
            let floor = side.has_floor.then(Floor::start).transpose()?;
            let service = &self.services[&side.shape];
            let scheduler = SchedulerLoop::new(service, side.style, self.usual.seed)?.beside(floor);
            players.push((scheduler, Timings::default(), Observer::start(service)?));
        }
        for index in 0..=turns {
            for (scheduler, timings, _) in &mut players {
                for _ in 0..turn {
                    let round = scheduler.round(&mut Pace::Closed)?;
                    timings.extend(round.calls.into_iter().filter(|_| index > 0));
                }
            }
            bar.inc(1);
        }
        let finish = |((_, timings, observer), side): ((_, _, Observer), Side)| {
            Ok(Run::new(side.name, &timings, observer.finish()?))
        };
        let runs: Vec<_> = players.into_iter().zip(sides).map(finish).collect::<Result<_>>()?;
        self.report.runs.extend(runs.iter().cloned());
        runs.try_into().ok().context("each side has one run")
    }
}
