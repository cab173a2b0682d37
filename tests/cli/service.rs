//! The commands with `--url`, on `headroom serve --snapshot`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::x509::X509;
use serde_json::Value;

use crate::explain_cluster::STUCK_FILE;
use crate::plan::SET;
use crate::plan_cluster::{OPERATORS, claim, column};
use crate::program::*;

struct Service {
    process: Child,
    url: String,
    _folder: tempfile::TempDir,
}

fn write_certificate(folder: &Path) -> anyhow::Result<()> {
    let key = PKey::ec_gen("prime256v1")?;
    let mut certificate = X509::builder()?;
    certificate.set_pubkey(&key)?;
    certificate.set_not_before(&*Asn1Time::days_from_now(0)?)?;
    certificate.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    certificate.sign(&key, MessageDigest::sha256())?;
    std::fs::write(folder.join("crt"), certificate.build().to_pem()?)?;
    Ok(std::fs::write(folder.join("key"), key.private_key_to_pem_pkcs8()?)?)
}

impl Service {
    fn start() -> Self {
        Self::of(CLUSTER)
    }

    fn of(snapshot: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        write_certificate(folder.path()).unwrap();
        let config =
            "listen: 127.0.0.1:0\ncert-file: crt\nkey-file: key\ndrivers: [topolvm.io, csi.example.com,
            local.csi.openebs.io, local.csi.storage.deckhouse.io, replicated.csi.storage.deckhouse.io]";
        std::fs::write(folder.path().join("config"), config).unwrap();
        let mut serve = command(BINARY);
        serve.args(["serve", "--config", "config", "--snapshot", snapshot]).current_dir(&folder);
        let process = serve.env_remove("LOG_LEVEL").stderr(Stdio::piped()).spawn().unwrap();
        let mut service = Self { process, url: String::new(), _folder: folder };
        let log = BufReader::new(service.process.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut records = log.map(|line| serde_json::from_str::<Value>(&line).expect(&line));
        service.url = records.find_map(|record| Some(record["url"].as_str()?.to_owned())).unwrap();
        service
    }

    fn ask(&self, words: &str, input: &str) -> Run {
        headroom(words, &["--url", &self.url, "--insecure-skip-tls-verify", "-n", "shop"], input)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

/// The answer without the keys that follow from the scheduler's own checks, which the service cannot make.
fn storage_alone(run: &Run) -> Value {
    let mut answer = run.json();
    for key in
        ["verdict", "reason", "schedulable", "schedulableCount", "refusals", "usableGroups", "unjudged"]
    {
        answer.as_object_mut().unwrap().remove(key);
    }
    answer
}

#[test]
fn the_service_answers_as_the_file_does_and_holds_nothing() {
    let service = Service::start();
    let others = ["explain -f - --all", "pools"];
    for question in PODS.map(|pod| format!("explain {pod}")).into_iter().chain(others.map(String::from)) {
        let question = format!("{question} -o json");
        let (remote, local) = (service.ask(&question, SET), headroom(&question, ON_FILE, SET));
        let mut expected = storage_alone(&local);
        let only_local = expected["notes"].as_array_mut().unwrap().pop().unwrap();
        assert!(only_local.as_str().unwrap().contains("--url"));
        assert_eq!((remote.code, storage_alone(&remote)), (local.code, expected), "{question}");
    }
}

#[test]
fn the_service_plans_the_same_storage_and_says_what_it_did_not_judge() {
    let (service, manifests) = (Service::start(), format!("{SET}{}---\n{OPERATORS}", claim("alone", "1Gi")));
    for question in ["plan -f - -o json", "plan -f - -o json --without n1 --replicas 3"] {
        let remote = service.ask(question, &manifests).json();
        let local = headroom(question, ON_FILE, &manifests).json();
        for key in ["summary", "fits", "fitCount", "pools", "growths", "skipped"] {
            assert_eq!(remote[key], local[key], "{key}");
        }
        assert_eq!(
            column(&remote["workloads"][0]["pods"], "node"),
            column(&local["workloads"][0]["pods"], "node")
        );
        assert!(
            remote["schedulable"].is_null() && remote["skipped"][1]["kind"] == "KafkaNodePool",
            "{remote}"
        );
    }
    let run = service.ask("plan -f - --replicas 2 --strict", SET);
    run.shows("All 2 pods fit. The volume can grow. Only storage was judged.")
        .shows("Not judged: The service keeps no pods");
    assert_eq!(run.code, 1);
    service.ask("plan --without n1", "").fails_with("leave out --url");
    service.ask("plan -f - --without a=b", SET).fails_with("takes nodes by name");
    service.ask("usage", "").fails_with("leave out --url");
}

#[test]
fn the_service_never_says_yes_to_a_pod_that_it_cannot_judge() {
    let service = Service::of(STUCK_FILE);
    for (pod, cause) in [
        ("stuck/typo-0", "class-not-found"),
        ("stuck/imm-0", "immediate-claim"),
        ("kafka/kafka-8", "refused-by-scheduler"),
    ] {
        let run = service.ask(&format!("explain {pod} --strict -o json"), "");
        let answer = run.json();
        assert_eq!((run.code, &answer["causes"][0]["code"]), (1, &cause.into()), "{answer}");
        assert!(answer["schedulable"] == false && answer["schedulerMessage"].is_string(), "{answer}");
    }
    let unseen = service.ask("explain stuck/nosched-0 --strict", "");
    unseen.shows("Cause: No scheduler has looked at the pod").shows("Not judged: The service keeps no pods");
    assert_eq!(unseen.code, 1);
    service.ask("explain stuck/typo-0 kafka/kafka-0", "").shows("1 of 2 pods is stuck.");
    for question in ["explain -A", "explain -l app=kafka", "explain sts/kafka", "explain pvc/data"] {
        service.ask(question, "").fails_with("leave out --url");
    }
}

#[test]
fn its_errors_are_one_line() {
    let service = Service::start();
    service.ask("explain nobody", "").fails_with("pod shop/nobody not found");
    service.ask("plan -f - --without n3", SET).fails_with("there is no node n3");
    let claim =
        format!("---\n{{kind: PersistentVolumeClaim, metadata: {{name: {}}}}}\n", "x".repeat(5 << 20));
    service.ask("plan -f -", &claim).fails_with("the limit is 4MiB");
    headroom("pools --url", &[&service.url], "").fails_with("--certificate-authority");
}
