use std::time::Duration;

use headroom_ledger::{Cause, Grant, Reason, Verdicts};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn names<'a>(args: &'a ExtenderArgs<'_>) -> Vec<&'a str> {
    args.nodes.iter().collect()
}

fn decode(bytes: Vec<u8>) -> Value {
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn keys_match_in_any_case_and_trailing_bytes_are_ignored() {
    let body = br#"{"POD":{"METADATA":{"Name":"db-0","namespace":"shop"},"Spec":{"volumes":[
        {"name":"d","PersistentVolumeClaim":{"CLAIMNAME":"data"}}]}},"Nodes":null,"nodeNAMES":["n1","n2"]} rest"#;
    let args = ExtenderArgs::parse(body).unwrap();
    assert_eq!(names(&args), ["n1", "n2"]);
    assert_eq!(&*args.pod.unwrap().claims[0].name, "shop/data");
}

#[test]
fn the_schedulers_own_spelling_takes_the_quick_path_for_names_of_any_length() {
    let nodes: Vec<String> = (0..20).map(|length| "n-é".chars().cycle().take(length).collect()).collect();
    let body = json!({"NodeNames": nodes}).to_string();
    let args = ExtenderArgs::parse(body.as_bytes()).unwrap();
    assert!(args.names_are_json);
    assert_eq!(names(&args), nodes);
}

#[test]
fn whole_nodes_are_answered_with_the_same_objects() {
    let node = json!({"metadata": {"name": "n1", "labels": {"a": "b"}}, "status": {"images": []}});
    let body = json!({"Pod": {}, "Nodes": {"metadata": {}, "items": [node]}, "NodeNames": null}).to_string();
    let args = ExtenderArgs::parse(body.as_bytes()).unwrap();
    let passed = decode(filter_reply(&args, &Verdicts::all_pass(1)));
    assert_eq!(passed, json!({"nodenames": ["n1"], "nodes": {"items": [node]}}));
    let refused =
        decode(filter_reply(&args, &Verdicts::all_fail(1, Reason::new(Cause::NoSpace, "\"full\""))));
    assert_eq!(
        refused,
        json!({"nodenames": [], "nodes": {"items": []}, "failedAndUnresolvableNodes": {"n1": "\"full\""}})
    );
}

#[test]
fn errors_name_the_field() {
    let deep = format!(r#"{{"extra":{}{}}}"#, "[".repeat(100), "]".repeat(100));
    for (body, error) in [
        (
            r#"{"Pod":{"spec":{"volumes":7}}}"#,
            "Pod: spec: volumes: invalid type: integer `7`, expected a sequence",
        ),
        (r#"{"NodeNames":["a",1]}"#, "NodeNames: invalid type: integer `1`, expected a string"),
        (r#"{"NodeNames":["a","b""#, "NodeNames: the body ends too soon"),
        (r#"{"Nodes":[]}"#, "Nodes: expected a JSON object"),
        ("[]", "expected a JSON object"),
        (&deep, "extra: nested deeper than the limit of 100"),
    ] {
        assert_eq!(ExtenderArgs::parse(body.as_bytes()).unwrap_err(), error);
    }
}

/// A reason quotes what the caller or the cluster wrote, and the reply repeats it for every node.
#[test]
fn a_small_body_cannot_ask_for_a_huge_reply() {
    const NODES: usize = 1000;
    const REPLY_BYTES_PER_NODE: usize = 520;
    let nodes: Vec<String> = (0..NODES).map(|number| number.to_string()).collect();
    let longest_name = "x".repeat(253);
    let pod = json!({
        "metadata": {"name": longest_name, "namespace": longest_name},
        "spec": {"volumes": [{"name": longest_name, "ephemeral": {}}]},
    });
    let body = json!({"Pod": pod, "NodeNames": nodes}).to_string();
    let args = ExtenderArgs::parse(body.as_bytes()).unwrap();
    let claim = args.pod.as_ref().unwrap().claims[0].name.to_string();

    for quoted in [claim, "é".repeat(100_000)] {
        assert!(quoted.len() > REPLY_BYTES_PER_NODE);
        let reason = Reason::new(Cause::ClaimNotFound, quoted);
        let reply = filter_reply(&args, &Verdicts::all_fail(NODES, reason));
        assert!(reply.len() <= NODES * REPLY_BYTES_PER_NODE, "{} bytes", reply.len());
        assert_eq!(decode(reply)["failedNodes"].as_object().unwrap().len(), NODES);
    }
}

#[test]
fn names_claims_and_victims_are_bounded() {
    let long = "x".repeat(254);
    let pod = |pod: Value| {
        ExtenderArgs::parse(json!({"Pod": pod}).to_string().as_bytes()).map(|args| args.pod.unwrap())
    };
    let mounted = json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": long}}]}});
    assert_eq!(pod(mounted).unwrap_err(), "Pod: spec: volumes: claimName: it is longer than any name can be");
    assert_eq!(pod(json!({"other": "x".repeat(3 << 20)})).unwrap_err(), "Pod: too large: the limit is 3 MiB");

    // An annotation is free text, so what it says must not turn the check off for the pod's real claims.
    let hints =
        |names: String| json!({"metadata": {"annotations": {"scheduler.deckhouse.io/extra-pvcs": names}}});
    assert_eq!(pod(hints(format!("{long},a"))).unwrap().claims.len(), 1);
    assert_eq!(pod(hints((0..1000).map(|n| format!("{n},")).collect())).unwrap().claims.len(), 257);
    assert_eq!(Reason::new(Cause::InvalidClass, "é".repeat(1000)).message.len(), 503);

    let pods = format!(r#"{{"Pods":[{}{{}}]}}"#, "{},".repeat(80_000));
    let error =
        PreemptArgs::parse(format!(r#"{{"NodeNameToMetaVictims":{{"a":{pods},"b":{pods}}}}}"#).as_bytes());
    assert!(error.unwrap_err().starts_with("NodeNameToMetaVictims: b: too many entries"));
}

#[test]
fn reservation_errors_come_in_the_contracts_order() {
    for (body, error) in [
        (json!({"size": "10Gi"}), "bad request: size: invalid type: string \"10Gi\", expected i64"),
        (json!({}), "reservationID is required"),
        (json!({"reservationID": "a"}), "lvgs list is empty"),
        (json!({"reservationID": "a", "lvgs": [{}], "size": -1}), "invalid size"),
        (
            json!({"reservationID": "a", "lvgs": [{}], "size": 1, "reservationTTL": "5"}),
            "invalid reservationTTL",
        ),
    ] {
        assert_eq!(ScoreRequest::parse(body.to_string().as_bytes()).unwrap_err().to_string(), error);
    }
    assert_eq!(
        NarrowRequest::parse(br#"{"reservationID":"a","lvg":null}"#).unwrap_err().to_string(),
        "lvg name is required"
    );
}

#[test]
fn a_score_reply_leaves_out_an_empty_thin_pool() {
    let body = br#"{"reservationID":"a","reservationTTL":"2s","size":1,"lvgs":[{"name":"a"},{"name":"b","thinPoolName":"tp"},{"name":"b/tp"}]}"#;
    let request = ScoreRequest::parse(body).unwrap();
    assert_eq!(*request.pools, ["a", "b/tp", ""]);
    let reply = request.reply(&[Grant { index: 1, score: 6 }, Grant { index: 0, score: 4 }]);
    assert_eq!(reply, br#"{"lvgs":[{"name":"b","thinPoolName":"tp","score":6},{"name":"a","score":4}]}"#);
    assert_eq!(request.reply(&[]), b"{\"lvgs\":[]}\n");
}

#[test]
fn preempt_answers_with_meta_victims_whichever_form_came() {
    let whole =
        json!({"a": {"Pods": [{"metadata": {"uid": "u"}}], "NumPDBViolations": 2}, "b": {"Pods": []}});
    let args =
        PreemptArgs::parse(json!({"Pod": {}, "NodeNameToVictims": whole}).to_string().as_bytes()).unwrap();
    let expected = json!({"NodeNameToMetaVictims": {"a": {"Pods": [{"UID": "u"}], "NumPDBViolations": 2}}});
    assert_eq!(decode(preempt_reply(&args, |index| index == 0)), expected);
}

#[test]
fn durations_are_those_of_go() {
    for (text, millis) in [
        ("0", 0),
        ("-5s", 0),
        ("+2s", 2000),
        ("1m0s", 60_000),
        ("1.5h", 5_400_000),
        (".5s", 500),
        ("2000µs", 2),
    ] {
        assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
    }
    for text in
        ["", "-", "5", "1m0", "--1s", "s", "1d", "1 s", "1e3s", "infs", "1m-1s", "99999999999999999999h"]
    {
        assert_eq!(parse_duration(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_names_come_back_as_they_went(nodes in prop::collection::vec(r#"[a-c\]\[",\\ é\n]{0,4}"#, 0..6), pretty: bool) {
        let body = json!({"NodeNames": nodes});
        let body = if pretty { format!("{body:#}") } else { body.to_string() };
        let args = ExtenderArgs::parse(body.as_bytes()).unwrap();
        prop_assert_eq!(decode(filter_reply(&args, &Verdicts::all_pass(nodes.len()))), json!({"nodenames": nodes}));
        let scores: Vec<u8> = (0..nodes.len() as u8).map(|index| index * 2).collect();
        let expected: Vec<_> = nodes.iter().zip(&scores).map(|(host, score)| json!({"host": host, "score": score})).collect();
        prop_assert_eq!(decode(prioritize_reply(&args, &scores)), json!(expected));
    }

    #[test]
    fn a_list_of_names_is_accepted_exactly_if_it_is_json(tokens in prop::collection::vec(r#""a"|"|,|","|\]|\\| "#, 0..7)) {
        let body = format!(r#"{{"NodeNames":[{}]}}"#, tokens.concat());
        let expected = serde_json::from_str::<Value>(&body).ok().map(|body| body["NodeNames"].clone());
        prop_assert_eq!(ExtenderArgs::parse(body.as_bytes()).ok().map(|args| json!(names(&args))), expected);
    }

    #[test]
    fn a_damaged_body_gets_one_short_line_or_is_read(at in 0_usize..200, byte: u8, cut: bool) {
        let mut body = br#"{"Pod":{"spec":{"volumes":[{"ephemeral":{}}]}},"Nodes":{"items":[{"metadata":{"name":"n"}}]},
            "reservationID":"a","reservationTTL":"1s","size":1,"lvgs":[{"name":"a"}],"lvg":{"name":"a"},"NodeNames":["a"]}"#.to_vec();
        body[at] = byte;
        body.truncate(if cut { at } else { usize::MAX });
        let errors = [
            ExtenderArgs::parse(&body).err(),
            PreemptArgs::parse(&body).err(),
            ScoreRequest::parse(&body).err().map(|error| error.to_string()),
            NarrowRequest::parse(&body).err().map(|error| error.to_string()),
        ];
        for error in errors {
            prop_assert!(!cut || error.is_some());
            prop_assert!(error.is_none_or(|error| error.len() < 500 && !error.contains('\n')));
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(hours in 0_u64..100, seconds in 0_u64..100_000, millis in 0_u64..1000) {
        let parsed = parse_duration(&format!("{hours}h{seconds}s{millis}ms")).unwrap();
        let exact = Duration::from_millis((hours * 3600 + seconds) * 1000 + millis);
        prop_assert!(parsed.abs_diff(exact) < Duration::from_micros(1));
    }
}
