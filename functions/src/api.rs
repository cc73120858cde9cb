//! `api`: the same router as `countersign serve`, behind an HTTP API.

use countersign_aws::Deployment;
use http_body_util::BodyExt;
use lambda_http::http::{StatusCode, header};
use lambda_http::tower::ServiceExt;
use lambda_http::{Body, Error, Request, Response, service_fn};

/// Lambda returns 6 MB at most, and wrapping a body in its JSON can double it.
const LARGEST_REPLY: usize = 2_900_000;

pub async fn serve(deployment: &Deployment) -> Result<(), Error> {
    let router = &countersign_web::router(deployment.engine().await?);
    lambda_http::run(service_fn(|request: Request| async move {
        let (mut head, body) = router.clone().oneshot(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        if body.len() <= LARGEST_REPLY {
            return Ok::<_, Error>(Response::from_parts(head, Body::from(String::from_utf8(body.into())?)));
        }
        head.status = StatusCode::SEE_OTHER;
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.insert(header::LOCATION, deployment.link_to(body.into()).await?.parse()?);
        Ok(Response::from_parts(head, Body::Empty))
    }))
    .await
}
