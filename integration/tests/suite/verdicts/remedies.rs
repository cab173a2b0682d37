//! Each kind of step that `explain` gives is carried out, with the names and figures in its text, and the real
//! scheduler then places the pod.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use headroom_integration::objects::{HOSTNAME, LOCAL_DRIVER, SELECTED_NODE, name_of, object};
use headroom_integration::*;
use serde_json::{Value, json};

use super::{explain, items, text, until_refused};

const SCHEDULER: &str = "remedies";
const STORAGE: &str = "storage.k8s.io/v1";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// One case: a scene with two nodes. The first has 10Gi, and the second has no disk.
struct Trial<'a> {
    scene: Scene<'a>,
    nodes: Vec<String>,
    disks: Provisioner,
}

impl<'a> Trial<'a> {
    async fn new(plane: &'a ControlPlane, name: &str) -> Result<Self> {
        Self::with(plane, name, Driver::Deckhouse, &[10 * GI]).await
    }

    async fn with(plane: &'a ControlPlane, name: &str, driver: Driver, sizes: &[i64]) -> Result<Self> {
        let scene = Scene::on(plane, name).await?;
        let nodes = scene.add_nodes(2).await?;
        let disks = nodes.iter().cloned().zip(sizes.iter().copied());
        let disks = Provisioner::start(&scene, driver, name, disks, Delays::default()).await?;
        Ok(Self { scene, nodes, disks })
    }

    async fn create(&self, object: Value) -> Result<Value> {
        self.scene.cluster.create(&object).await
    }

    async fn create_again(&self, object: Value) -> Result<Value> {
        self.scene.cluster.delete(&object).await?;
        self.create(object).await
    }

    async fn patch_node(&self, name: &str, patch: Value) -> Result<Value> {
        self.scene.cluster.patch(&objects::node(name), patch).await
    }

    /// The pod in question, with `spec` merged in.
    fn pod(&self, spec: Value) -> Value {
        let own = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"schedulerName": SCHEDULER}});
        self.scene.pod("db", &["data"]).with(own).with(json!({"spec": spec}))
    }

    /// A pod that is on the first node already.
    async fn add_resident(&self, claims: &[&str], spec: Value) -> Result<Value> {
        let own = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"nodeName": self.nodes[0]}});
        self.create(self.scene.pod("resident", claims).with(own).with(json!({"spec": spec}))).await
    }

    /// Creates a claim of 5Gi and the pod, and returns the step that has this `form`.
    async fn refused(&self, spec: Value, form: &str) -> Result<Vec<String>> {
        self.create(self.scene.claim("data", 5 * GI)).await?;
        self.refused_without_claim(spec, form).await
    }

    async fn refused_without_claim(&self, spec: Value, form: &str) -> Result<Vec<String>> {
        let pod = self.create(self.pod(spec)).await?;
        until_refused(&self.scene.cluster, &pod).await?;
        self.step(form).await
    }

    /// What stands for each `{}` of `form` in the step that starts like it.
    async fn step(&self, form: &str) -> Result<Vec<String>> {
        let words = format!(
            "{}/db --strict --kubeconfig {}",
            self.scene.name,
            self.scene.plane.kubeconfig().display()
        );
        let (code, answer) = explain(&words).await?;
        ensure!(code == Some(1), "{}", answer["verdict"]);
        let blanks = items(&answer["steps"]).find_map(|step| blanks(text(step), form));
        blanks.with_context(|| format!("{}: no {form:?} in {}", answer["verdict"], answer["steps"]))
    }

    async fn is_placed_on(&self, node: &str) -> Result<()> {
        eventually(&format!("{}/db is on {node}", self.scene.name), async || {
            let pod = self.scene.cluster.get(&self.pod(json!({}))).await?;
            ensure!(pod["spec"]["nodeName"] == node, "{} {}", pod["spec"]["nodeName"], pod["status"]);
            Ok(())
        })
        .await?;
        ensure!(self.disks.overflows()?.is_empty());
        Ok(())
    }
}

fn blanks(step: &str, form: &str) -> Option<Vec<String>> {
    let mut parts = form.split("{}");
    let (mut rest, mut blanks) = (step.strip_prefix(parts.next()?)?, Vec::new());
    for part in parts {
        let (blank, after) = rest.split_once(part)?;
        blanks.push(blank.to_owned());
        rest = after;
    }
    Some(blanks)
}

fn asking(requests: Value) -> Value {
    json!({"containers": [{"name": "main", "image": "none", "resources": {"requests": requests, "limits": requests}}]})
}

fn on_db_pods(affinity: &str, key: &str) -> Value {
    json!({"affinity": {affinity: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": key}]}}})
}

async fn more_space(plane: &ControlPlane) -> Result<()> {
    // The node that lacks the least is cordoned, so more space there would not help.
    let trial = Trial::with(plane, "space", Driver::Deckhouse, &[4 * GI, 2 * GI]).await?;
    trial.patch_node(&trial.nodes[0], json!({"spec": {"unschedulable": true}})).await?;
    let step = trial.refused(json!({}), "Free or add {}Gi in {} on {}.").await?;
    trial.disks.grow(&step[2], step[0].parse::<i64>()? * GI)?;
    trial.is_placed_on(&trial.nodes[1]).await
}

async fn smaller_claim(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::with(plane, "smaller", Driver::Capacity, &[4 * GI, 2 * GI]).await?;
    trial.patch_node(&trial.nodes[0], json!({"spec": {"unschedulable": true}})).await?;
    let form =
        "Ask for {}Gi instead of 5Gi in claim data. An unbound claim's size cannot be edited, so delete it";
    let smaller = trial.scene.claim("data", trial.refused(json!({}), form).await?[0].parse::<i64>()? * GI);
    ensure!(trial.scene.cluster.patch(&smaller, smaller.clone()).await.is_err(), "it can be edited");
    trial.create_again(smaller).await?;
    trial.is_placed_on(&trial.nodes[1]).await
}

async fn changes_to_a_node(plane: &ControlPlane, name: &str) -> Result<()> {
    let trial = Trial::new(plane, name).await?;
    let pressure = json!([{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]);
    let (fault, form, mended) = match name {
        "cordon" => {
            (json!({"unschedulable": true}), "Run `kubectl uncordon {}`.", json!({"unschedulable": false}))
        }
        _ => (json!({"taints": pressure}), "Mend {}, so that Kubernetes lifts", json!({"taints": null})),
    };
    trial.patch_node(&trial.nodes[0], json!({"spec": fault})).await?;
    let step = trial.refused(json!({}), form).await?;
    trial.patch_node(&step[0], json!({"spec": mended})).await?;
    trial.is_placed_on(&step[0]).await
}

async fn toleration(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::new(plane, "toleration").await?;
    let taint = json!({"key": "dedicated", "value": "db", "effect": "NoSchedule"});
    trial.patch_node(&trial.nodes[0], json!({"spec": {"taints": [taint]}})).await?;
    let step =
        trial.refused(json!({}), "Add a toleration of {}={}:{} to the pod. It can then go to {}.").await?;
    let pod = trial.scene.cluster.get(&trial.pod(json!({}))).await?;
    let added = json!({"key": step[0], "value": step[1], "effect": step[2]});
    let tolerations: Vec<&Value> = items(&pod["spec"]["tolerations"]).chain([&added]).collect();
    trial.scene.cluster.patch(&pod, json!({"spec": {"tolerations": tolerations}})).await?;
    trial.is_placed_on(&step[3]).await
}

async fn a_pod_with_one_rule_less(plane: &ControlPlane, name: &str) -> Result<()> {
    let trial = Trial::new(plane, name).await?;
    let on_ssd = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "ssd", "operator": "Exists"}]}]});
    let spread = |otherwise| json!({"topologySpreadConstraints": [{"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": otherwise}]});
    let (spec, change, changed) = match name {
        "selector" => {
            (json!({"nodeSelector": {"disk": "ssd"}}), "without disk=ssd in its nodeSelector", json!({}))
        }
        "affinity" => (
            json!({"affinity": {"nodeAffinity": {REQUIRED: on_ssd}}}),
            "without its required node affinity",
            json!({}),
        ),
        "spread" => (
            spread("DoNotSchedule"),
            "with whenUnsatisfiable: ScheduleAnyway for rack",
            spread("ScheduleAnyway"),
        ),
        "company" => (on_db_pods("podAffinity", "rack"), "without its required pod affinity", json!({})),
        _ => (
            asking(json!({"cpu": "100"})),
            "with a request of 64 of cpu at most",
            asking(json!({"cpu": "64"})),
        ),
    };
    let step =
        trial.refused(spec, &format!("Create the pod again {change}. It can then go to {{}}.")).await?;
    trial.create_again(trial.pod(changed)).await?;
    trial.is_placed_on(&step[0]).await
}

async fn moving_a_pod(plane: &ControlPlane, name: &str) -> Result<()> {
    let trial = Trial::new(plane, name).await?;
    let node = &trial.nodes[0];
    trial.patch_node(node, json!({"metadata": {"labels": {"row": name}}})).await?;
    let port = json!({"containers": [{"name": "main", "image": "none", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    let mut claims = Vec::new();
    let (spec, form) = match name {
        "port" => (port, "Move pod port/resident off {}."),
        "apart" => (
            on_db_pods("podAntiAffinity", "row"),
            "Move pod apart/resident, and any like it, out of the row of {}.",
        ),
        "cpu" => (asking(json!({"cpu": "40"})), "Free 16 of cpu on {}, by moving pods"),
        "crowd" => {
            trial
                .scene
                .cluster
                .patch_status(&objects::node(node), json!({"allocatable": {"pods": "1"}}))
                .await?;
            (json!({}), "Move 1 of the pods off {}.")
        }
        _ => {
            let driver = json!({"name": LOCAL_DRIVER, "nodeID": node, "allocatable": {"count": 1}});
            trial
                .create(object(STORAGE, "CSINode", node).with(json!({"spec": {"drivers": [driver]}})))
                .await?;
            trial.create(trial.scene.claim("other", GI).with(objects::pinned_to(node))).await?;
            claims.push("other");
            (json!({}), "Move pods with volumes of local.csi.storage.deckhouse.io off {}.")
        }
    };
    let resident = trial.add_resident(&claims, spec.clone()).await?;
    let step = trial.refused(spec, form).await?;
    trial.scene.cluster.delete(&resident).await?;
    trial.is_placed_on(&step[0]).await
}

async fn a_device(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::new(plane, "device").await?;
    let step = trial.refused(asking(json!({"example.com/gpu": "2"})), "Give {} {} more of {}gpu.").await?;
    let more = json!({format!("{}gpu", step[2]): step[1]});
    trial
        .scene
        .cluster
        .patch_status(&objects::node(&step[0]), json!({"capacity": more, "allocatable": more}))
        .await?;
    trial.is_placed_on(&step[0]).await
}

async fn another_node(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::with(plane, "another", Driver::Deckhouse, &[10 * GI, GI]).await?;
    trial.scene.cluster.delete(&objects::node(&trial.nodes[1])).await?;
    trial.add_resident(&[], json!({})).await?;
    let spec = on_db_pods("podAntiAffinity", HOSTNAME);
    let step = trial.refused(spec, "Add another node like {}, with room").await?;
    let labels = trial.scene.cluster.get(&objects::node(&step[0])).await?["metadata"]["labels"].take();
    // The stand-in has a disk for a node of this name.
    let name = &trial.nodes[1];
    trial.disks.grow(name, 9 * GI)?;
    trial
        .create(
            objects::node(name).with(json!({"metadata": {"labels": labels.with(json!({HOSTNAME: name}))}})),
        )
        .await?;
    trial.is_placed_on(name).await
}

async fn allowed_topologies(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::new(plane, "topologies").await?;
    let only = |nodes: &[&String]| json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": HOSTNAME, "values": nodes}]}]});
    let class = object(STORAGE, "StorageClass", "topologies");
    trial.scene.cluster.patch(&class, only(&[&trial.nodes[1]])).await?;
    let step =
        trial.refused(json!({}), "Add {} to the allowedTopologies of StorageClass topologies.").await?;
    trial.scene.cluster.patch(&class, only(&[&trial.nodes[1], &step[0]])).await?;
    trial.is_placed_on(&step[0]).await
}

async fn a_stale_pin(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::new(plane, "pin").await?;
    // A driver that runs would withdraw the pin itself, so this class has none, and the pod gets no further than its pin.
    trial.create(objects::local_class("driverless", &[&trial.nodes[0]])).await?;
    let claim = objects::claim("pin", "data", "driverless", 5 * GI).with(objects::pinned_to("gone"));
    trial.create(claim.clone()).await?;
    let form = "Remove the annotation volume.kubernetes.io/selected-node from claim data. The pod can then go to {}.";
    let step = trial.refused_without_claim(json!({}), form).await?;
    trial.scene.cluster.patch(&claim, json!({"metadata": {"annotations": {SELECTED_NODE: null}}})).await?;
    eventually("the scheduler pins the claim anew", async || {
        let annotations = trial.scene.cluster.get(&claim).await?["metadata"]["annotations"].take();
        ensure!(annotations[SELECTED_NODE] == step[0], "{annotations}");
        Ok(())
    })
    .await
}

async fn unpublished_capacity(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::with(plane, "unpublished", Driver::TopoLvm, &[10 * GI]).await?;
    trial
        .create(object(STORAGE, "CSIDriver", "topolvm.io").with(json!({"spec": {"storageCapacity": true}})))
        .await?;
    let step = trial
        .refused(json!({}), "Set storageCapacity: false in CSIDriver {}. Headroom finds room on {},")
        .await?;
    trial
        .scene
        .cluster
        .patch(&object(STORAGE, "CSIDriver", &step[0]), json!({"spec": {"storageCapacity": false}}))
        .await?;
    trial.is_placed_on(&step[1]).await
}

async fn a_volume_made_by_hand(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::new(plane, "by-hand").await?;
    trial.create(objects::class("manual", "kubernetes.io/no-provisioner", json!({}))).await?;
    let claim = trial.create(objects::claim("by-hand", "data", "manual", 5 * GI)).await?;
    let step = trial
        .refused_without_claim(json!({}), "Create a PersistentVolume of 5Gi or more on {}, with")
        .await?;
    let available = json!({"spec": {"claimRef": null}, "status": {"phase": "Available"}});
    let volume = trial
        .create(objects::persistent_volume(&claim, "manual.example.com", &step[0]).with(available))
        .await?;
    trial.disks.bind_when_chosen(&volume).await?;
    trial.is_placed_on(&step[0]).await
}

async fn a_claim_made_again(plane: &ControlPlane, name: &str) -> Result<()> {
    let trial = Trial::new(plane, name).await?;
    let (class, form) = match name {
        "typo" => ("tpyo", "Create StorageClass tpyo, or create claim data again with a class that exists"),
        "classless" => ("", "Create claim data again with a storageClassName"),
        _ => {
            let class =
                objects::local_class("at-once", &trial.nodes).with(json!({"volumeBindingMode": "Immediate"}));
            trial.create(class).await?;
            ("at-once", "Create claim data again with a WaitForFirstConsumer class")
        }
    };
    trial.create(objects::claim(name, "data", class, 5 * GI)).await?;
    trial.refused_without_claim(json!({}), form).await?;
    trial.create_again(trial.scene.claim("data", 5 * GI)).await?;
    trial.is_placed_on(&trial.nodes[0]).await
}

async fn a_missing_claim(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::new(plane, "missing").await?;
    let step = trial.refused_without_claim(json!({}), "Create claim {}. ").await?;
    trial.create(trial.scene.claim(&step[0], 5 * GI)).await?;
    trial.is_placed_on(&trial.nodes[0]).await
}

async fn a_claim_that_cannot_be_used(plane: &ControlPlane, name: &str) -> Result<()> {
    let trial = Trial::new(plane, name).await?;
    let (cluster, claim) = (&trial.scene.cluster, trial.scene.claim("data", 5 * GI));
    if name == "leaving" {
        trial.create(claim.clone().with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))).await?;
        cluster.delete(&claim).await?;
        trial.refused_without_claim(json!({}), "Wait until claim data is gone, and create it again.").await?;
        cluster.patch(&claim, json!({"metadata": {"finalizers": null}})).await?;
        trial.create(claim).await?;
    } else {
        trial.create(claim.clone().with(objects::bound_to("nothing"))).await?;
        let form = "Restore PersistentVolume nothing, or create claim data again without it.";
        trial.refused_without_claim(json!({}), form).await?;
        trial.create_again(claim).await?;
    }
    trial.is_placed_on(&trial.nodes[0]).await
}

async fn a_pool_that_cannot_be_used(plane: &ControlPlane, name: &str) -> Result<()> {
    let trial = Trial::new(plane, name).await?;
    let (cluster, node) = (&trial.scene.cluster, &trial.nodes[0]);
    let mut groups = cluster.list(objects::DECKHOUSE_API, "LVMVolumeGroup", None).await?;
    groups.retain(|group| group["spec"]["local"]["nodeName"] == *node);
    let group = groups.first().context("the node has no group")?;
    if name == "unready" {
        cluster.patch_status(group, json!({"phase": "NotReady"})).await?;
        trial.refused(json!({}), "Mend the pool that is not ready").await?;
        cluster.patch_status(group, json!({"phase": "Ready"})).await?;
    } else {
        trial.create_again(objects::local_class(name, &["elsewhere"])).await?;
        let form = "Give one of these nodes a pool that the StorageClass uses, or create the class again";
        trial.refused(json!({}), form).await?;
        trial.create_again(objects::local_class(name, &[name_of(group)])).await?;
    }
    trial.is_placed_on(node).await
}

async fn a_gate(plane: &ControlPlane) -> Result<()> {
    let trial = Trial::new(plane, "gate").await?;
    trial
        .refused(json!({"schedulingGates": [{"name": "quota"}]}), "Remove the gate quota from the pod")
        .await?;
    trial.scene.cluster.patch(&trial.pod(json!({})), json!({"spec": {"schedulingGates": null}})).await?;
    trial.is_placed_on(&trial.nodes[0]).await
}

async fn no_scheduler_involved(plane: &ControlPlane, name: &str) -> Result<()> {
    let trial = Trial::new(plane, name).await?;
    let claim = trial.create(trial.scene.claim("data", 5 * GI)).await?;
    let changed = if name == "named" {
        trial.create(trial.pod(json!({"nodeName": trial.nodes[0]}))).await?;
        let step =
            trial.step("Create the pod again with the nodeSelector {}={} in place of nodeName.").await?;
        json!({"nodeSelector": {&step[0]: step[1]}})
    } else if name == "misnamed" {
        trial.create(trial.pod(json!({"nodeName": "nowhere"}))).await?;
        trial.step("Create the pod again without nodeName.").await?;
        json!({})
    } else {
        trial.create(trial.pod(json!({"schedulerName": "nobody"}))).await?;
        trial.step("Start a scheduler named nobody, or create the pod again with the schedulerName").await?;
        json!({})
    };
    trial.create_again(trial.pod(changed)).await?;
    trial.is_placed_on(&trial.nodes[0]).await?;
    ensure!(
        trial.scene.cluster.get(&claim).await?["spec"]["volumeName"].is_string(),
        "{} is unbound",
        name_of(&claim)
    );
    Ok(())
}

async fn a_bound_claim(plane: &ControlPlane, name: &str) -> Result<()> {
    let trial = Trial::new(plane, name).await?;
    let claim =
        trial.scene.claim("data", 5 * GI).with(json!({"spec": {"accessModes": ["ReadWriteOncePod"]}}));
    let stored = trial.create(claim.clone().with(objects::bound_to(name))).await?;
    let node = if name == "lost" { "gone" } else { &trial.nodes[0] };
    trial
        .create(
            objects::persistent_volume(&stored, LOCAL_DRIVER, node).with(json!({"metadata": {"name": name}})),
        )
        .await?;
    trial.scene.cluster.patch_status(&claim, objects::bound_status("5Gi")).await?;
    if name == "lost" {
        trial
            .refused_without_claim(json!({}), "Bring that node back. To start with no data instead, delete")
            .await?;
        trial.create_again(claim).await?;
        trial.create_again(trial.pod(json!({}))).await?;
    } else {
        let resident = trial.add_resident(&["data"], json!({})).await?;
        trial.refused_without_claim(json!({}), "Delete pod resident, or wait").await?;
        trial.scene.cluster.delete(&resident).await?;
    }
    trial.is_placed_on(&trial.nodes[0]).await
}

#[tokio::test]
async fn each_kind_of_step_gets_its_pod_placed() -> Result<()> {
    let _turn = heavy_turn().await;
    let plane = &ControlPlane::start().await?;
    let scene = Scene::on(plane, SCHEDULER).await?;
    let drivers = [Driver::Deckhouse, Driver::TopoLvm, Driver::Capacity].map(Driver::provisioner);
    let node = scene.add_nodes(1).await?.remove(0);
    let registered = drivers.map(|name| json!({"name": name, "nodeID": node}));
    scene
        .cluster
        .create(&object(STORAGE, "CSINode", &node).with(json!({"spec": {"drivers": registered}})))
        .await?;
    let headroom = scene.headroom().config(json!({"drivers": drivers})).start().await?;
    let _scheduler = scene.scheduler(headroom.extender()).await?;

    tokio::try_join!(
        more_space(plane),
        smaller_claim(plane),
        toleration(plane),
        a_device(plane),
        another_node(plane),
        allowed_topologies(plane),
        a_stale_pin(plane),
        unpublished_capacity(plane),
        a_volume_made_by_hand(plane),
        a_missing_claim(plane),
        a_gate(plane),
    )?;
    let rules = ["selector", "affinity", "spread", "company", "request"];
    tokio::try_join!(
        try_join_all(["cordon", "pressure"].map(|name| changes_to_a_node(plane, name))),
        try_join_all(rules.map(|name| a_pod_with_one_rule_less(plane, name))),
        try_join_all(["port", "apart", "cpu", "crowd", "volumes"].map(|name| moving_a_pod(plane, name))),
        try_join_all(["typo", "classless", "immediate"].map(|name| a_claim_made_again(plane, name))),
        try_join_all(["named", "misnamed", "unattended"].map(|name| no_scheduler_involved(plane, name))),
        try_join_all(["lost", "in-use"].map(|name| a_bound_claim(plane, name))),
        try_join_all(["leaving", "dangling"].map(|name| a_claim_that_cannot_be_used(plane, name))),
        try_join_all(["unready", "unmatched"].map(|name| a_pool_that_cannot_be_used(plane, name))),
    )?;
    Ok(())
}
