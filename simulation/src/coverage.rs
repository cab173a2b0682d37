//! How often each case was reached, so that a simulation which has gone blind is noticed.

use std::fmt;

use crate::driver::Driver;

macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Case { $($name),* }

        const CASES: &[Case] = &[$(Case::$name),*];
    };
}

cases! {
    Events, SafetyChecks, ExactFits, QuietChecks,
    Grants, Refusals, Waits, Closed, Lookups, Confirmations, Wakes, AbandonedOffers,
    Scorings, Vetoes, RepeatedVetoes, PermitWaits, DeletedPods, LateWrites, LateConditions,
    PodReads, EndedOffers, RestoredOffers,
    Admissions, DeniedPins, Companions, DryRuns, LostWrites, SlippedPins, SkippedFilters, OvertakenOffers,
    Reservations, Narrowings, Restorations, RetriedReplicas, ThirdReplicas,
    Crashes, Resignations, Freezes, CutOffs, Takeovers, Forwards, Relists, FailedLists, Resumptions, FailedResumptions,
    SilentWatches, LongCalms,
    Volumes, FailedVolumes, Resizes, DeletedClaims, RemadeClaims, ForeignVolumes, GrownPools, DeletedNodes,
    SlowBindings, RemadeReports, RecalledCapacities, Doubts,
    StaticBindings, StaticProbes, DeletedAvailable, MisnamedVolumes, Populations, EndlessImports, Clones, RejectedClones,
    FailedResizes, RetriedResizes, InfeasibleResizes, LoweredRequests, LastSlots, SlotRefusals, VanishedLimits,
    ExcusedUnseen, ExcusedLookalike, ExcusedAtStart, ExcusedMirage, ExcusedMetadata,
    ExcusedSlipped, ExcusedUnstored, ExcusedDeletedPod, ExcusedSeemsVetoed, ExcusedCondition,
}

#[derive(Debug, Clone)]
pub(crate) struct Counts([u64; CASES.len()]);

impl Default for Counts {
    fn default() -> Self {
        Self([0; CASES.len()])
    }
}

impl Counts {
    pub fn hit(&mut self, case: Case) {
        self.0[case as usize] += 1;
    }
}

/// The counts of a run, by driver.
#[derive(Debug, Default)]
pub struct Coverage([Counts; Driver::ALL.len()]);

impl Coverage {
    pub(crate) fn add(&mut self, driver: Driver, counts: &Counts) {
        self.0[driver as usize].0.iter_mut().zip(counts.0).for_each(|(sum, count)| *sum += count);
    }

    /// The cases that a driver has and the run never reached.
    pub fn gaps(&self) -> Vec<String> {
        let pairs = CASES.iter().flat_map(|&case| Driver::ALL.map(|driver| (case, driver)));
        let missed = pairs.filter(|&(case, driver)| {
            let applies = match case {
                Case::Reservations
                | Case::Narrowings
                | Case::Restorations
                | Case::RetriedReplicas
                | Case::ThirdReplicas
                | Case::ExcusedMetadata => driver == Driver::Replicated,
                Case::Clones => matches!(driver, Driver::Thin | Driver::TopoLvm | Driver::Capacity),
                Case::InfeasibleResizes | Case::RemadeReports => driver == Driver::Capacity,
                // Too rare to expect of every driver in a short run.
                Case::ExcusedAtStart
                | Case::ExcusedLookalike
                | Case::ExcusedMirage
                | Case::ExcusedSlipped
                | Case::ExcusedSeemsVetoed
                | Case::LateConditions
                | Case::ExcusedUnstored
                | Case::RetriedResizes => self.0.iter().all(|counts| counts.0[case as usize] == 0),
                // Too rare to expect at all. `LateConditions` shows that what it excuses is played.
                Case::ExcusedCondition => false,
                _ => true,
            };
            applies && self.0[driver as usize].0[case as usize] == 0
        });
        missed.map(|(case, driver)| format!("{case:?} with {driver:?}")).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Driver::ALL.map(|driver| format!("{:>12}", format!("{driver:?}")));
        writeln!(formatter, "{:20}{}", "", names.concat())?;
        CASES.iter().try_for_each(|&case| {
            let counts = self.0.each_ref().map(|counts| format!("{:>12}", counts.0[case as usize]));
            writeln!(formatter, "{:20}{}", format!("{case:?}"), counts.concat())
        })
    }
}
