//! Saying so when `drivers` names a provisioner that no StorageClass has, as a misspelt one does.

use std::collections::BTreeSet;
use std::time::Duration;

use headroom_actors::Service;
use headroom_cluster::Drivers;
use slog::{Logger, warn};

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Warns once of each driver, and again if it has had a class in between. Never returns.
pub async fn warn_of_them(service: Service, log: Logger) {
    let mut reported = BTreeSet::new();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        // Before the first listing every driver would look idle.
        let is_listed = service.standing().listed;
        let (true, Ok(counts)) = (is_listed, service.class_counts().await) else { continue };
        let idle = worth_reporting(counts.iter().map(|(driver, classes)| (&**driver, *classes > 0)));
        for driver in idle.difference(&reported) {
            warn!(log, "a driver matches no StorageClass, so none of its claims is managed: \
                check `drivers` against the provisioners in `kubectl get storageclasses`"; "driver" => driver);
        }
        reported = idle;
    }
}

/// The drivers that are not in use. Those that are on by default were nobody's choice, so they count only if no driver
/// at all is in use.
pub fn worth_reporting<'a>(drivers: impl Iterator<Item = (&'a str, bool)> + Clone) -> BTreeSet<String> {
    let is_any_used = drivers.clone().any(|(_, is_used)| is_used);
    let is_excused = |driver| is_any_used && Drivers::default().names().any(|default| default == driver);
    drivers.filter(|&(driver, is_used)| !is_used && !is_excused(driver)).map(|(it, _)| it.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_driver_is_reported_only_if_nothing_is_managed() {
        const DEFAULT: &str = "local.csi.storage.deckhouse.io";
        let reported = |drivers: &[(&str, bool)]| Vec::from_iter(worth_reporting(drivers.iter().copied()));
        assert_eq!(reported(&[(DEFAULT, false), ("topolvm.io", true), ("topolvm", false)]), ["topolvm"]);
        assert_eq!(reported(&[(DEFAULT, false)]), [DEFAULT]);
        assert!(reported(&[(DEFAULT, true)]).is_empty());
    }
}
