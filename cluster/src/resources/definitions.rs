//! CustomResourceDefinitions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionNames, CustomResourceDefinitionSpec,
    CustomResourceDefinitionVersion, CustomResourceSubresourceStatus, CustomResourceSubresources,
    CustomResourceValidation, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;
use kube::api::ObjectMeta;

use super::block_device::{BlockDevice, BlockDeviceFilter};
use super::group_set::LVMVolumeGroupSet;
use super::logical_volume::LVMLogicalVolume;
use super::snapshot::LVMLogicalVolumeSnapshot;
use super::volume_group::LVMVolumeGroup;

/// The definitions of the kinds that the node agent works on.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    let mut devices = BlockDevice::crd();
    // Agents create a BlockDevice and its status in one request.
    devices.spec.versions.iter_mut().for_each(|version| version.subresources = None);
    let mut all = vec![
        devices,
        BlockDeviceFilter::crd(),
        LVMVolumeGroup::crd(),
        LVMLogicalVolume::crd(),
        LVMLogicalVolumeSnapshot::crd(),
        LVMVolumeGroupSet::crd(),
    ];
    all.iter_mut()
        .flat_map(|definition| &mut definition.spec.versions)
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
        .for_each(drop_rust_defaults);
    all
}

/// `Option` and `Default` only make reading lenient. Left in the schema, they would have the API server
/// store nulls and empty values that the Go clients of these kinds do not expect.
fn drop_rust_defaults(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    schema.default.take_if(|default| default.0.as_str().is_none_or(str::is_empty));
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(drop_rust_defaults);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        drop_rust_defaults(items);
    }
}

/// Schemaless stand-ins for the kinds that other projects own and Headroom only reads. They are for test
/// clusters: applied to a real one, they would replace the owners' schemas.
pub fn foreign_definitions() -> Vec<CustomResourceDefinition> {
    const DECKHOUSE: &str = "storage.deckhouse.io/v1alpha1";
    const OPENEBS: &str = "local.openebs.io/v1alpha1";
    const SNAPSHOTS: &str = "snapshot.storage.k8s.io/v1";
    [
        (DECKHOUSE, "ReplicatedStorageClass", "replicatedstorageclasses", Some("rsc"), "Cluster", true),
        (DECKHOUSE, "ReplicatedStoragePool", "replicatedstoragepools", Some("rsp"), "Cluster", true),
        (DECKHOUSE, "ReplicatedVolume", "replicatedvolumes", Some("rv"), "Cluster", true),
        ("deckhouse.io/v1alpha1", "ModuleConfig", "moduleconfigs", Some("mc"), "Cluster", false),
        ("topolvm.io/v1", "LogicalVolume", "logicalvolumes", None, "Cluster", true),
        (OPENEBS, "LVMNode", "lvmnodes", None, "Namespaced", false),
        (OPENEBS, "LVMVolume", "lvmvolumes", Some("lvmvol"), "Namespaced", false),
        (OPENEBS, "LVMSnapshot", "lvmsnapshots", None, "Namespaced", false),
        (SNAPSHOTS, "VolumeSnapshot", "volumesnapshots", Some("vs"), "Namespaced", true),
        (SNAPSHOTS, "VolumeSnapshotContent", "volumesnapshotcontents", Some("vsc"), "Cluster", true),
    ]
    .into_iter()
    .map(|(api_version, kind, plural, short_name, scope, has_status)| {
        let names = CustomResourceDefinitionNames {
            kind: kind.to_owned(),
            plural: plural.to_owned(),
            short_names: short_name.map(|name| vec![name.to_owned()]),
            ..Default::default()
        };
        stand_in(api_version, names, scope, has_status)
    })
    .collect()
}

fn stand_in(
    api_version: &str,
    names: CustomResourceDefinitionNames,
    scope: &str,
    has_status: bool,
) -> CustomResourceDefinition {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let anything = JSONSchemaProps {
        type_: Some("object".to_owned()),
        x_kubernetes_preserve_unknown_fields: Some(true),
        ..Default::default()
    };
    // The API server refuses a definition in a *.k8s.io group that does not say who approved it.
    let approval = ("api-approved.kubernetes.io".to_owned(), "unapproved, a stand-in for tests".to_owned());
    CustomResourceDefinition {
        metadata: ObjectMeta {
            name: Some(format!("{}.{group}", names.plural)),
            annotations: group.ends_with(".k8s.io").then(|| [approval].into()),
            ..Default::default()
        },
        spec: CustomResourceDefinitionSpec {
            group: group.to_owned(),
            names,
            scope: scope.to_owned(),
            versions: vec![CustomResourceDefinitionVersion {
                name: version.to_owned(),
                served: true,
                storage: true,
                schema: Some(CustomResourceValidation { open_api_v3_schema: Some(anything) }),
                subresources: has_status.then(|| CustomResourceSubresources {
                    status: Some(CustomResourceSubresourceStatus(serde_json::json!({}))),
                    scale: None,
                }),
                ..Default::default()
            }],
            ..Default::default()
        },
        status: None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::io::Write;
    use std::path::Path;

    use serde_json::Value;

    use super::*;
    use crate::resources::schema::SpecSize;

    /// Every field of a schema as `path: type`, with its default.
    fn fields(path: &str, schema: &Value, found: &mut BTreeSet<String>) {
        let shape = [&schema["type"], &schema["x-kubernetes-int-or-string"]];
        let default = if path.starts_with(".spec") { &schema["default"] } else { &Value::Null };
        found.insert(format!("{path}: {shape:?} {default}"));
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if !(path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str())) {
                fields(&format!("{path}.{name}"), field, found);
            }
        }
        if let Some(items) = schema.get("items") {
            fields(&format!("{path}[]"), items, found);
        }
    }

    fn outline(definition: &Value) -> (Vec<&Value>, bool) {
        let (spec, version) = (&definition["spec"], &definition["spec"]["versions"][0]);
        let identity = vec![&spec["scope"], &spec["names"]["kind"], &version["name"]];
        (identity, version["subresources"].get("status").is_some())
    }

    #[test]
    fn definitions_agree_with_the_published_ones() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/crds");
        if !folder.exists() {
            // The test harness hides what `eprintln!` prints in a test that passes, but not a direct write.
            let notice =
                "NOT RUN: definitions_agree_with_the_published_ones needs Deckhouse's CRDs in ../shared/crds";
            return writeln!(std::io::stderr(), "{notice}").unwrap();
        }
        let files = folder.read_dir().unwrap();
        let published: Vec<Value> = files
            .map(|file| file.unwrap().path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
            .map(|path| serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap())
            .collect();
        let counterpart = |ours: &Value| {
            published.iter().find(|theirs| theirs["metadata"]["name"] == ours["metadata"]["name"])
        };

        for ours in definitions().iter().map(|definition| serde_json::json!(definition)) {
            let theirs = counterpart(&ours).unwrap();
            assert_eq!(outline(&ours), outline(theirs));
            assert_eq!(ours["spec"]["names"]["shortNames"], theirs["spec"]["names"]["shortNames"]);
            let [ours, theirs] = [&ours, theirs].map(|definition| {
                let mut found = BTreeSet::new();
                fields("", &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &mut found);
                found
            });
            assert_eq!(ours.symmetric_difference(&theirs).collect::<Vec<_>>(), [""; 0]);
        }
        for ours in foreign_definitions().iter().map(|definition| serde_json::json!(definition)) {
            match counterpart(&ours) {
                Some(theirs) => assert_eq!(outline(&ours), outline(theirs)),
                // No published schema of the snapshot kinds is at hand.
                None => assert!(ours["spec"]["names"]["kind"].to_string().contains("Snapshot"), "{ours}"),
            }
        }
    }

    #[test]
    fn a_size_in_bytes_may_exceed_32_bits() {
        let size: SpecSize = serde_json::from_str("10737418240").unwrap();
        assert_eq!(size.to_string(), "10737418240");
    }
}
