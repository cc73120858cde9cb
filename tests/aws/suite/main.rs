//! The AWS back end's own tests. `.ci/aws` starts what they need, and also runs the black-box suite on DynamoDB.

#[path = "../../contract/mod.rs"]
mod contract;
mod events;
mod stack;
mod steps;
mod store;
#[expect(unused, reason = "the local suite uses the rest")]
#[path = "../../support/mod.rs"]
mod support;
mod targets;
mod template;

/// Where `samconfig.toml`, `infra` and `events` are.
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Runs a program from the root of the repository, and returns its standard output.
async fn output_of(command: &mut tokio::process::Command) -> String {
    let output = command.current_dir(ROOT).output().await.unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{:?} failed:\n{stdout}\n{stderr}", command.as_std().get_args());
    stdout
}
