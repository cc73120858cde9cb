//! The tree against RFC 6962's definition, and allowed-signers files as people write them.

use super::AllowedSigners;
use crate::Hash;
use crate::ledger::Tree;
use crate::signing::Signer;

/// The Merkle Tree Hash, as section 2.1 defines it.
fn root(leaves: &[String]) -> Hash {
    match leaves {
        [] => Hash::of(b""),
        [leaf] => Hash::of(&[&[0], leaf.as_bytes()].concat()),
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            Hash::of(&[&[1][..], &root(left).0, &root(right).0].concat())
        }
    }
}

#[test]
fn the_frontier_gives_the_root_at_every_size() {
    let (leaves, mut tree) = ((0..130).map(|n| format!("leaf {n}")).collect::<Vec<_>>(), Tree::default());
    for (size, leaf) in leaves.iter().enumerate() {
        assert!(tree.is_well_formed() && tree.root() == root(&leaves[..size]), "size {size}");
        tree.push(leaf.as_bytes());
    }
}

/// As `docs/ledger-format.md` gives it.
#[test]
fn the_root_of_three_leaves_is_pinned() {
    let head = "run/1 1 d73a770a8051ee410498030d296dc52e217058fca0ad74646f046be1513463cc";
    let log = crate::ledger::Log::default().with_leaves(Default::default(), [head.into(), "restored".into()]);
    assert_eq!(
        log.tree.root().to_string(),
        "0cf51d6f3ffc482e135dc89546b134815d5182cd52180d756f2b0f4dc17b7500"
    );
}

#[test]
fn an_allowed_signer_has_names_namespaces_and_a_time() {
    let key = Signer::from_seed(&[1; 32]).public_key();
    let allows = |lead: &str| {
        let signers =
            AllowedSigners::read(&format!("\u{feff}# ours\r\n\r\n {lead}\t{key} a comment \r\n"), "file");
        signers
            .map(|signers| signers.allows("reviewer", &key, "2027-06-01T12:00:00Z".parse().unwrap()))
            .map_err(|error| error.message)
    };
    for lead in [
        "reviewer",
        "x,reviewer",
        "user:reviewer",
        "\"reviewer\"",
        "rev*",
        r#"reviewer namespaces="git,countersign-*",valid-after="20270601""#,
    ] {
        assert_eq!(allows(lead), Ok(true), "{lead}");
    }
    for lead in
        ["reviewers", "*,!reviewer", r#"reviewer namespaces="git""#, "reviewer valid-before=202706011159Z"]
    {
        assert_eq!(allows(lead), Ok(false), "{lead}");
    }
    for lead in ["", "reviewer cert-authority", "reviewer valid-after=soon", "two names"] {
        assert!(allows(lead).unwrap_err().starts_with("file:3: "), "{lead}");
    }
}
