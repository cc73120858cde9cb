//! Someone who can rewrite a bundle, and perhaps holds the signing key. Written from `docs/ledger-format.md`.

use countersign_core::ledger::Tree;
use countersign_core::signing::Signer;
use countersign_core::{Hash, Hasher};
use serde_json::{Value, json};
use std::collections::HashMap;

pub fn records(bundle: &str) -> Vec<Value> {
    bundle.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["record"].take()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Chains the lines and signs the last, leaving all else as it is.
pub fn sign(records: &[Value], signer: &Signer) -> String {
    let (mut prev, mut bundle) = (Hash::default(), String::new());
    for record in records {
        let end = || json!({"end": {"signature": signer.sign("countersign-bundle", &format!("countersign bundle 1\nlines: {prev}\n"))}});
        let line =
            json!({"prev": prev, "record": record.get("end").map_or_else(|| record.clone(), |_| end())})
                .to_string();
        prev = Hash::of(line.as_bytes());
        bundle.extend([&*line, "\n"]);
    }
    bundle
}

/// Makes every digest, link, leaf and root fit what the records now say, and signs it all.
pub fn rewrite(mut records: Vec<Value>, signer: &Signer) -> String {
    let mut chains: HashMap<String, Vec<Hash>> = HashMap::new();
    for commit in records.iter_mut().filter_map(|record| record.get_mut("commit")) {
        let stream = text(&commit["stream"]).to_owned();
        for (at, payload) in commit["payloads"].as_object().cloned().unwrap_or_default() {
            let salt: Hash = text(&commit["salt"]).parse().unwrap();
            let digest =
                Hasher::new("countersign/payload/1").field(salt.0).field(payload.to_string()).finish();
            commit["header"]["digests"][at.parse::<usize>().unwrap()] = json!(digest);
        }
        let chain = chains.entry(stream.split_once('/').unwrap().1.into()).or_default();
        if commit["seq"] == 0 {
            chain.clear();
        }
        (commit["seq"], commit["header"]["prev"]) =
            (json!(chain.len()), json!(chain.last().copied().unwrap_or_default()));
        let hasher =
            Hasher::new("countersign/commit/1").field(&stream).field((chain.len() as u64).to_be_bytes());
        chain.push(hasher.field(commit["header"].to_string()).finish());
    }
    let mut tree: Tree = serde_json::from_value(records[0]["bundle"]["before"].clone()).unwrap();
    for leaves in records.iter_mut().filter_map(|record| record.get_mut("leaves")?.as_array_mut()) {
        leaves.retain_mut(|leaf| {
            let words: Vec<&str> = text(leaf).split(' ').collect();
            let [stream, len, ..] = words[..] else { return true };
            let Ok(len) = len.parse::<usize>() else { return true };
            let head = chains.get(stream).and_then(|chain| chain.get(len - 1));
            head.map(|head| text(leaf).replace(words[2], &head.to_string()))
                .map(|fitted| *leaf = fitted.into())
                .is_some()
        });
        leaves.iter().for_each(|leaf| tree.push(text(leaf).as_bytes()));
    }
    let checkpoint = &mut records[0]["bundle"]["checkpoint"];
    (checkpoint["size"], checkpoint["root"]) = (json!(tree.size), json!(tree.root()));
    let fields = ["tenant", "epoch", "size", "root", "at"]
        .map(|field| format!("{field}: {}\n", checkpoint[field].to_string().trim_matches('"')));
    checkpoint["signature"] = signer
        .sign("countersign-checkpoint", &format!("countersign checkpoint 1\n{}", fields.concat()))
        .into();
    sign(&records, signer)
}
