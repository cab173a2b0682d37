//! What a pod takes of a node's resources, summed as Kubernetes sums it.

use std::collections::BTreeMap;

use headroom_scheduling::Resources;
use serde::de::{Deserialize, Deserializer, Error};

use crate::lenient::Text;
use crate::quantity;
use crate::shape::{Shape, Shaped, object_fields};

/// A map from resources to quantities.
#[derive(Debug, Default)]
pub(super) struct Amounts(pub Resources);

impl<'de> Deserialize<'de> for Amounts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut amounts = Resources::new();
        for (resource, text) in BTreeMap::<String, Text>::deserialize(deserializer)? {
            let amount = match resource.as_str() {
                _ if text.is_empty() => Ok(0),
                "cpu" => quantity::parse_thousandths(&text),
                _ => quantity::parse(&text),
            };
            let amount =
                amount.map_err(|error| crate::lenient::in_field(&resource, D::Error::custom(error)))?;
            amounts.insert(resource.into(), amount.max(0));
        }
        Ok(Self(amounts))
    }
}

impl Shaped for Amounts {
    fn shape() -> Shape {
        Shape::all_keys()
    }
}

object_fields! {
    pub(super) struct Container {
        name = "name": Text,
        restart_policy = "restartPolicy": String,
        resources = "resources": Requirements,
        ports = "ports": Vec<Port>,
    }
    pub(super) struct Requirements { requests = "requests": Amounts, limits = "limits": Amounts }
    pub(super) struct Port {
        on_host = "hostPort": u32,
        in_container = "containerPort": u32,
        address = "hostIP": Text,
        protocol = "protocol": String,
    }
    pub(super) struct ContainerStatus {
        name = "name": Text,
        resources = "resources": Option<Requirements>,
        allocated = "allocatedResources": Amounts,
    }
}

impl Container {
    /// Only meaningful for an init container.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

/// The parts of a pod that its requests follow from.
pub(super) struct Demand<'a> {
    pub containers: &'a [Container],
    pub init_containers: &'a [Container],
    pub whole_pod: &'a Requirements,
    pub overhead: &'a Amounts,
    pub statuses: Vec<&'a ContainerStatus>,
    /// The kubelet has refused to resize it.
    pub is_resize_infeasible: bool,
}

impl Demand<'_> {
    /// The most that the pod needs at any one time.
    pub fn requests(&self) -> Resources {
        let (mut sidecars, mut while_starting) = (Resources::new(), Resources::new());
        for container in self.init_containers {
            let mut with_sidecars = self.of_container(container, container.is_sidecar());
            add(&mut with_sidecars, &sidecars);
            raise(&mut while_starting, &with_sidecars);
            if container.is_sidecar() {
                sidecars = with_sidecars;
            }
        }
        let mut total = sidecars;
        self.containers.iter().for_each(|container| add(&mut total, &self.of_container(container, true)));
        raise(&mut total, &while_starting);

        // The API server fills a request that the whole pod lacks from its containers, or else from its limit.
        for (resource, limit) in &self.whole_pod.limits.0 {
            if resource.starts_with("hugepages-") || !total.contains_key(resource) {
                total.insert(resource.clone(), *limit);
            }
        }
        total.extend(self.whole_pod.requests.0.clone());
        add(&mut total, &self.overhead.0);
        total
    }

    fn of_container(&self, container: &Container, can_be_resized: bool) -> Resources {
        // The API server takes a limit for the request that a manifest leaves out.
        let mut requests = container.resources.limits.0.clone();
        requests.extend(container.resources.requests.0.clone());
        let status = self.statuses.iter().find(|status| can_be_resized && status.name == container.name);
        if let Some(ContainerStatus { resources: Some(actual), allocated, .. }) = status {
            // In the middle of a resize, the container counts with the larger of its old and new size.
            if self.is_resize_infeasible {
                requests.clear();
            }
            raise(&mut requests, &actual.requests.0);
            raise(&mut requests, &allocated.0);
        }
        requests
    }
}

fn add(total: &mut Resources, more: &Resources) {
    for (resource, amount) in more {
        let sum = total.entry(resource.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
}

fn raise(most: &mut Resources, other: &Resources) {
    for (resource, amount) in other {
        let largest = most.entry(resource.clone()).or_default();
        *largest = (*amount).max(*largest);
    }
}
