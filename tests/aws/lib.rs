//! What the AWS tests share: resources made on whatever endpoint the environment names, and a proxy that
//! injects the faults which stand-ins never produce.

pub mod proxy;
pub mod rig;

use aws_config::SdkConfig;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType,
};
use countersign_aws::Storage;

/// `service` is written as in the SDK's variables, such as `DYNAMODB`.
pub fn endpoint(service: &str) -> String {
    let named =
        std::env::var(format!("AWS_ENDPOINT_URL_{service}")).or_else(|_| std::env::var("AWS_ENDPOINT_URL"));
    named.expect("set AWS_ENDPOINT_URL: these tests make resources, and never fall back to real AWS")
}

pub async fn config() -> SdkConfig {
    endpoint("S3");
    countersign_aws::sdk_loader().load().await
}

/// A configuration whose every request goes to `url`.
pub async fn config_through(url: &str) -> SdkConfig {
    // Only an endpoint given to the loader outranks a variable that names one service's.
    endpoint("S3");
    countersign_aws::sdk_loader().endpoint_url(url).load().await
}

pub fn unique(name: &str) -> String {
    format!("{name}-{:016x}", rand::random::<u64>())
}

/// Tables laid out as in the template, and a bucket. They are made unless they exist.
pub async fn storage(name: &str) -> Storage {
    let config = config().await;
    let storage = Storage {
        ledger_table: format!("{name}-ledger"),
        state_table: format!("{name}-state"),
        bucket: "countersign-tests".into(),
    };
    let keys = |names: [&str; 2]| {
        let key =
            |(name, kind)| KeySchemaElement::builder().attribute_name(name).key_type(kind).build().unwrap();
        Some(names.into_iter().zip([KeyType::Hash, KeyType::Range]).map(key).collect())
    };
    let due = GlobalSecondaryIndex::builder().index_name("due").set_key_schema(keys(["ds", "do"]));
    let due = due
        .projection(Projection::builder().projection_type(ProjectionType::KeysOnly).build())
        .build()
        .unwrap();
    let db = aws_sdk_dynamodb::Client::new(&config);
    for (table, attributes, indexes) in [
        (&storage.ledger_table, &[("p", "S"), ("s", "N")][..], None),
        (&storage.state_table, &[("p", "S"), ("s", "S"), ("ds", "S"), ("do", "S")], Some(vec![due])),
    ] {
        let define = |(name, kind): &(&str, &str)| {
            AttributeDefinition::builder()
                .attribute_name(*name)
                .attribute_type((*kind).into())
                .build()
                .unwrap()
        };
        let create = db
            .create_table()
            .table_name(table)
            .billing_mode(BillingMode::PayPerRequest)
            .set_key_schema(keys(["p", "s"]));
        let create = create
            .set_attribute_definitions(Some(attributes.iter().map(define).collect()))
            .set_global_secondary_indexes(indexes);
        if let Err(cause) = create.send().await {
            assert!(
                cause.as_service_error().is_some_and(|error| error.is_resource_in_use_exception()),
                "{cause:?}"
            );
        }
    }
    let s3 = aws_sdk_s3::Client::from_conf(
        aws_sdk_s3::config::Builder::from(&config).force_path_style(true).build(),
    );
    if let Err(cause) = s3.create_bucket().bucket(&storage.bucket).send().await {
        assert!(
            cause.as_service_error().is_some_and(|error| error.is_bucket_already_owned_by_you()),
            "{cause:?}"
        );
    }
    storage
}

pub const MASTER_SECRET: &str = "a master key for tests";

/// Calls an AWS API for which the workspace has no client. `request` holds curl's arguments.
pub async fn curl(service: &str, path: &str, request: &[&str]) -> String {
    let variable = |name| std::env::var(name).unwrap();
    let mut curl = tokio::process::Command::new("curl");
    curl.args(["--silent", "--fail-with-body", "--noproxy", "*"]).args(request);
    curl.args(["--aws-sigv4", &format!("aws:amz:{}:{service}", variable("AWS_REGION"))]);
    curl.args([
        "--user",
        &format!("{}:{}", variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")),
    ]);
    let output = curl.arg(endpoint(&service.to_uppercase()) + path).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub async fn new_queue(name: &str) -> String {
    let queue = aws_sdk_sqs::Client::new(&config().await).create_queue().queue_name(name);
    let queue = if name.ends_with(".fifo") { queue.attributes("FifoQueue".into(), "true") } else { queue };
    queue.send().await.unwrap().queue_url.unwrap()
}

/// What the template gives a function, for one that a test starts itself.
pub async fn function_environment(storage: &Storage, queue_url: &str) -> Vec<(&'static str, String)> {
    let secret = aws_sdk_secretsmanager::Client::new(&config().await)
        .create_secret()
        .name(unique("key"))
        .secret_string(MASTER_SECRET);
    vec![
        ("COUNTERSIGN_LEDGER_TABLE", storage.ledger_table.clone()),
        ("COUNTERSIGN_STATE_TABLE", storage.state_table.clone()),
        ("COUNTERSIGN_BUCKET", storage.bucket.clone()),
        ("COUNTERSIGN_QUEUE_URL", queue_url.into()),
        ("COUNTERSIGN_KEY_SECRET", secret.send().await.unwrap().arn.unwrap()),
        ("COUNTERSIGN_STEP_TIMEOUT", "120".into()),
    ]
}

/// A program that `.ci/aws` builds or installs, named by a variable.
pub fn program(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}, as .ci/aws does"))
}

pub async fn listen(router: axum::Router) -> String {
    listen_on("127.0.0.1", router).await
}

async fn listen_on(address: &str, router: axum::Router) -> String {
    use axum::serve::ListenerExt;
    let listener = tokio::net::TcpListener::bind((address, 0)).await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router).into_future());
    url
}
