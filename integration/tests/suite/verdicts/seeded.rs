//! Random clusters and pods, from few enough names and values that their rules often meet.

use fastrand::Rng;
use headroom_integration::objects::{self, HOSTNAME, bound_to, namespaced, object, pinned_to};
use headroom_integration::{GI, With};
use serde_json::{Value, json};

pub const SCHEDULER: &str = "compared";
pub const NAMESPACES: [&str; 3] = ["red", "green", "blue"];
pub const RUNTIME_CLASS: &str = "heavy";

const ZONE: &str = "topology.kubernetes.io/zone";
const ZONES: [&str; 3] = ["a", "b", "c"];
const TOPOLOGY_KEYS: [&str; 3] = [HOSTNAME, ZONE, "rack"];
const APPS: [&str; 3] = ["db", "web", "queue"];
const TAINTS: [&str; 2] = ["dedicated", "spot"];
const GPU: &str = "example.com/gpu";
const STORAGE: &str = "storage.k8s.io/v1";
const PUBLISHING: &str = "publishing.example.com";
const LIMITED: &str = "limited.example.com";
/// The first three get volumes from a driver.
const CLASSES: [&str; 4] = ["published", "limited", "zoned", "by-hand"];

/// One cluster's objects, in the order in which they can be created.
pub struct World {
    random: Rng,
    nodes: Vec<String>,
    claim_count: usize,
    /// The bound claims, as namespace and name, which a later pod may share.
    bound: Vec<(&'static str, String)>,
    pub objects: Vec<Value>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let nodes = (0..random.usize(4..10)).map(|index| format!("n{index}")).collect();
        let mut world = Self { random, nodes, claim_count: 0, bound: Vec::new(), objects: Vec::new() };
        world.add_classes();
        for name in world.nodes.clone() {
            world.add_node(&name);
        }
        for index in 0..world.nodes.len() * 2 {
            world.add_running_pod(index);
        }
        world
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// Null, which leaves a field out, unless the chance comes up.
    fn maybe(&mut self, percent: u8, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.chance(percent) { make(self) } else { Value::Null }
    }

    fn one_or_two(&mut self, make: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.pick(&[1, 1, 2])).map(|_| make(self)).collect()
    }

    fn node(&mut self) -> String {
        self.pick(&self.nodes.clone())
    }

    pub fn namespace_labels(&mut self) -> Value {
        json!({"team": self.pick(&[json!("x"), json!("y"), Value::Null])})
    }

    fn add_classes(&mut self) {
        let in_zones = json!([{"matchLabelExpressions": [{"key": ZONE, "values": [self.pick(&ZONES)]}]}]);
        self.objects.extend([
            object(STORAGE, "CSIDriver", PUBLISHING).with(json!({"spec": {"storageCapacity": true}})),
            objects::class("published", PUBLISHING, json!({})),
            objects::class("limited", LIMITED, json!({})),
            objects::class("zoned", "zoned.example.com", json!({}))
                .with(json!({"allowedTopologies": in_zones})),
            objects::class("by-hand", "kubernetes.io/no-provisioner", json!({})),
            objects::class("immediate", LIMITED, json!({})).with(json!({"volumeBindingMode": "Immediate"})),
        ]);
    }

    fn add_node(&mut self, name: &str) {
        let labels = json!({
            ZONE: self.maybe(85, |it| json!(it.pick(&ZONES))),
            "rack": self.maybe(75, |it| json!(it.pick(&["1", "2", "10"]))),
            "disk": self.maybe(60, |it| json!(it.pick(&["ssd", "hdd"]))),
        });
        let taints = self.maybe(25, |it| {
            let effect = it.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
            json!([{"key": it.pick(&TAINTS), "value": it.pick(&["", "db"]), "effect": effect}])
        });
        let room = json!({
            "cpu": self.pick(&["2", "3500m", "8"]),
            "memory": self.pick(&["4Gi", "8G", "16Gi"]),
            "pods": self.pick(&["3", "110", "110", "110"]),
            "ephemeral-storage": "10Gi",
            GPU: self.maybe(40, |it| json!(it.pick(&["1", "2"]))),
        });
        let node = objects::node(name).with(json!({
            "metadata": {"labels": labels},
            "spec": {"unschedulable": self.chance(10), "taints": taints},
            "status": {"capacity": room, "allocatable": room},
        }));
        let limit = self.maybe(80, |it| json!({"count": it.random.u8(0..3)}));
        let drivers = json!([{"name": PUBLISHING, "nodeID": name}, {"name": LIMITED, "nodeID": name, "allocatable": limit}]);
        self.objects
            .extend([node, object(STORAGE, "CSINode", name).with(json!({"spec": {"drivers": drivers}}))]);

        if self.chance(75) {
            let topology =
                if self.chance(85) { json!({HOSTNAME: name}) } else { json!({ZONE: self.pick(&ZONES)}) };
            let capacity = namespaced(STORAGE, "CSIStorageCapacity", "default", name).with(json!({
                "storageClassName": "published",
                "nodeTopology": {"matchLabels": topology},
                "capacity": self.maybe(90, |it| json!(it.pick(&["0", "2Gi", "9Gi"]))),
                "maximumVolumeSize": self.maybe(30, |it| json!(it.pick(&["1Gi", "4Gi"]))),
            }));
            self.objects.push(capacity);
        }
        for index in 0..self.random.usize(..3) {
            let class = self.pick(&["by-hand", "by-hand", "published"]);
            let volume = self.volume(&format!("{name}-{index}"), class, name).with(json!({
                "metadata": {"labels": {"disk": self.pick(&["ssd", "hdd"])}},
                "spec": {"volumeMode": self.maybe(15, |_| json!("Block"))},
                "status": {"phase": self.pick(&["Available", "Available", "Available", "Released"])},
            }));
            self.objects.push(volume);
        }
    }

    fn volume(&mut self, name: &str, class: &str, node: &str) -> Value {
        let term = match self.random.u8(..10) {
            0 => {
                json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [self.pick(&ZONES)]}]})
            }
            1 => json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}),
            _ => json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}),
        };
        object("v1", "PersistentVolume", name).with(json!({"spec": {
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": self.pick(&["1Gi", "3Gi", "8Gi"])},
            "csi": {"driver": if class == "limited" { LIMITED } else { PUBLISHING }, "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }}))
    }

    fn new_claim(&mut self, namespace: &str, class: &str) -> (String, Value) {
        self.claim_count += 1;
        let name = format!("c{}", self.claim_count);
        let claim = objects::claim(namespace, &name, class, self.pick(&[1, 2, 4]) * GI);
        (name, claim)
    }

    fn add_bound_claim(&mut self, namespace: &'static str, node: &str) -> String {
        let class = self.pick(&["limited", "limited", "published"]);
        let (name, claim) = self.new_claim(namespace, class);
        let mut volume = self.volume(&name, class, node).with(json!({
            "spec": {"claimRef": {"namespace": namespace, "name": name}},
            "status": {"phase": "Bound"},
        }));
        if self.chance(45) {
            let zone = self.maybe(60, |it| json!(it.pick(&["a", "b__c"])));
            volume =
                volume.with(json!({"metadata": {"labels": {ZONE: zone}}, "spec": {"nodeAffinity": null}}));
        }
        let mode = if self.chance(20) { "ReadWriteOncePod" } else { "ReadWriteOnce" };
        let rest = json!({"spec": {"accessModes": [mode]}, "status": {"phase": "Bound"}});
        self.objects.extend([volume, claim.with(bound_to(&name)).with(rest)]);
        self.bound.push((namespace, name.clone()));
        name
    }

    fn add_claim_of_probe(&mut self, namespace: &'static str) -> String {
        let shared: Vec<String> =
            self.bound.iter().filter(|it| it.0 == namespace).map(|it| it.1.clone()).collect();
        let class = match self.random.u8(..40) {
            0 => return "missing".into(),
            1 => "immediate",
            2 => "unknown",
            3..9 if !shared.is_empty() => return self.pick(&shared),
            3..14 => {
                let node = self.node();
                return self.add_bound_claim(namespace, &node);
            }
            _ => self.pick(&CLASSES),
        };
        let (name, mut claim) = self.new_claim(namespace, class);
        if self.chance(12) {
            claim = claim.with(pinned_to(&self.node()));
        }
        if class == "by-hand" {
            claim = claim.with(json!({"spec": {
                "selector": self.maybe(25, |_| json!({"matchLabels": {"disk": "ssd"}})),
                "volumeMode": self.maybe(10, |_| json!("Block")),
                "accessModes": [if self.chance(10) { "ReadWriteMany" } else { "ReadWriteOnce" }],
            }}));
        }
        self.objects.push(claim);
        name
    }

    fn labelled(&mut self, pod: Value) -> Value {
        let labels =
            json!({"app": self.pick(&APPS), "version": self.maybe(70, |it| json!(it.pick(&["1", "2"])))});
        pod.with(json!({"metadata": {"labels": labels}}))
    }

    fn add_running_pod(&mut self, index: usize) {
        let (namespace, node) = (self.pick(&["red", "red", "green", "blue"]), self.node());
        let claim = self.chance(35).then(|| self.add_bound_claim(namespace, &node));
        let pod = objects::pod(namespace, &format!("running-{index}"), &Vec::from_iter(claim.as_deref()));
        let resized = self.maybe(15, |it| {
            let requests = json!({"cpu": it.pick(&["100m", "2"])});
            json!([{"name": "main", "image": "none", "resources": {"requests": requests}, "allocatedResources": requests}])
        });
        let is_infeasible = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
        let pod = self.labelled(pod).with(json!({
            "spec": {
                "nodeName": node,
                "containers": [self.container("main", 20)],
                "affinity": {"podAntiAffinity": self.maybe(15, Self::pod_affinity)},
            },
            "status": {
                "phase": self.pick(&["Running", "Running", "Running", "Running", "Pending", "Succeeded"]),
                "containerStatuses": resized,
                "conditions": self.maybe(15, |_| is_infeasible),
            },
        }));
        self.objects.push(pod);
    }

    /// A pod to ask about. Its claims are added to the objects.
    pub fn probe(&mut self, index: usize) -> Value {
        let namespace = self.pick(&["red", "red", "red", "green"]);
        let claim_count = self.pick(&[0, 0, 0, 1, 1, 2]);
        let mut claims: Vec<String> = (0..claim_count).map(|_| self.add_claim_of_probe(namespace)).collect();
        claims.dedup();
        let claims: Vec<&str> = claims.iter().map(String::as_str).collect();
        let init_containers = self.maybe(30, |it| {
            let mut init = |name| {
                let policy = it.maybe(50, |_| json!("Always"));
                it.container(name, 10).with(json!({"restartPolicy": policy}))
            };
            json!([init("first"), init("second")])
        });
        let mut spec = json!({
            "schedulerName": SCHEDULER,
            "containers": [self.container("main", 15)],
            "initContainers": init_containers,
            "runtimeClassName": self.maybe(10, |_| json!(RUNTIME_CLASS)),
            "tolerations": self.maybe(45, |it| it.one_or_two(Self::toleration)),
            "nodeSelector": self.maybe(12, |it| json!({"disk": it.pick(&["ssd", "hdd"])})),
            "affinity": {
                "nodeAffinity": self.maybe(20, Self::node_affinity),
                "podAffinity": self.maybe(15, Self::pod_affinity),
                "podAntiAffinity": self.maybe(20, Self::pod_affinity),
            },
            "topologySpreadConstraints": self.maybe(35, Self::spread),
        });
        if spec["initContainers"].is_null() && self.chance(10) {
            spec["resources"] = json!({"requests": {"cpu": self.pick(&["1500m", "3"])}});
        }
        let pod = objects::pod(namespace, &format!("probe-{index}"), &claims);
        self.labelled(pod).with(json!({"spec": spec}))
    }

    fn container(&mut self, name: &str, port_percent: u8) -> Value {
        let amounts = json!({
            "cpu": self.maybe(70, |it| json!(it.pick(&["0", "250m", "0.5", "1", "1500m"]))),
            "memory": self.maybe(50, |it| json!(it.pick(&["512Mi", "1G", "3Gi"]))),
            "ephemeral-storage": self.maybe(10, |_| json!("6Gi")),
        });
        let side = if self.chance(80) { "requests" } else { "limits" };
        let resources = json!({})
            .with(json!({side: amounts}))
            .with(json!({"limits": {GPU: self.maybe(6, |_| json!("1"))}}));
        let ports = self.maybe(port_percent, |it| {
            let address = it.pick(&["", "0.0.0.0", "10.0.0.1", "10.0.0.2"]);
            let number = it.pick(&[80, 80, 443]);
            json!([{"containerPort": 8000, "hostPort": number, "hostIP": address, "protocol": it.pick(&["TCP", "TCP", "UDP"])}])
        });
        json!({"name": name, "image": "none", "resources": resources, "ports": ports})
    }

    fn toleration(&mut self) -> Value {
        let effect = self.pick(&["", "", "NoSchedule", "NoExecute"]);
        match self.random.u8(..6) {
            0 => json!({"operator": "Exists", "effect": effect}),
            1 => json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": effect}),
            2 | 3 => json!({"key": self.pick(&TAINTS), "operator": "Exists", "effect": effect}),
            _ => json!({"key": self.pick(&TAINTS), "value": self.pick(&["", "db"]), "effect": effect}),
        }
    }

    fn node_affinity(&mut self) -> Value {
        let expression = |it: &mut Self| match it.random.u8(..3) {
            0 => {
                json!({"key": ZONE, "operator": it.pick(&["In", "NotIn"]), "values": [it.pick(&ZONES), it.pick(&ZONES)]})
            }
            1 => json!({"key": "disk", "operator": it.pick(&["Exists", "DoesNotExist"])}),
            _ => json!({"key": "rack", "operator": it.pick(&["Gt", "Lt"]), "values": [it.pick(&["2", "9"])]}),
        };
        let name = |it: &mut Self| json!([{"key": "metadata.name", "operator": it.pick(&["In", "NotIn"]), "values": [it.node()]}]);
        let terms = self.one_or_two(|it| {
            json!({"matchExpressions": it.maybe(85, |it| it.one_or_two(expression)), "matchFields": it.maybe(20, name)})
        });
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}})
    }

    fn pod_selector(&mut self) -> Value {
        match self.random.u8(..12) {
            0 => Value::Null,
            1 => json!({}),
            2 => json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}),
            3..6 => {
                let (operator, values) = (self.pick(&["In", "NotIn"]), [self.pick(&APPS), self.pick(&APPS)]);
                json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]})
            }
            _ => json!({"matchLabels": {"app": self.pick(&APPS)}}),
        }
    }

    fn pod_affinity(&mut self) -> Value {
        let terms = self.one_or_two(|it| {
            let by_labels = it.maybe(25, |it| it.pick(&[json!({}), json!({"matchLabels": {"team": "x"}})]));
            let mut term = json!({
                "labelSelector": it.pod_selector(),
                "topologyKey": it.pick(&[HOSTNAME, HOSTNAME, ZONE, "rack"]),
                "namespaces": it.maybe(20, |it| json!([it.pick(&NAMESPACES)])),
                "namespaceSelector": by_labels,
            });
            if !term["labelSelector"].is_null() && it.chance(25) {
                term[it.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["version"]);
            }
            term
        });
        json!({"requiredDuringSchedulingIgnoredDuringExecution": terms})
    }

    fn spread(&mut self) -> Value {
        let mut keys = TOPOLOGY_KEYS;
        self.random.shuffle(&mut keys);
        let count = self.pick(&[1, 1, 2]);
        let constraint = |key: &&str| {
            let (selector, is_required) = (self.pod_selector(), self.chance(90));
            let policies = [json!("Honor"), json!("Ignore"), Value::Null];
            json!({
                "topologyKey": key,
                "maxSkew": self.pick(&[1, 1, 2]),
                "whenUnsatisfiable": if is_required { "DoNotSchedule" } else { "ScheduleAnyway" },
                "minDomains": self.maybe(if is_required { 30 } else { 0 }, |it| json!(it.pick(&[2, 3, 4]))),
                "nodeAffinityPolicy": self.pick(&policies),
                "nodeTaintsPolicy": self.pick(&policies),
                "matchLabelKeys": self.maybe(if selector.is_null() { 0 } else { 25 }, |_| json!(["version"])),
                "labelSelector": selector,
            })
        };
        keys[..count].iter().map(constraint).collect()
    }
}
