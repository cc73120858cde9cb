//! Approvals, policies, the emergency stop and findings.

use crate::api::{Api, Status};
use crate::request::{Call, Nothing};
use countersign_core::access::Tier::{Admin, Read, Write};
use countersign_core::approval::{ApprovalRequest, Ballot, StandingRequest};
use countersign_core::catalog::policy::Policy;
use countersign_core::catalog::stop::{Stop, StopRequest};
use countersign_engine::api::approvals::ApprovalFilter;
use countersign_engine::api::ledger::{FindingFilter, Triage};
use countersign_engine::api::stops::{Lifting, Reenable, Review};

pub(super) fn routes(api: &mut Api) {
    approvals(api);
    super::items::collection::<Policy>(api, "policies");
    stops(api);
}

fn approvals(api: &mut Api) {
    api.route("GET /approvals", Read, 200, "List approvals", |c: Call<Nothing, ApprovalFilter>| async move {
        c.context.approvals(&c.query, &c.paging).await
    });
    api.route(
        "POST /approvals",
        Write,
        201,
        "Ask for an approval that starts nothing",
        |c: Call<ApprovalRequest>| async move { c.context.request_approval_by_hand(&c.body).await },
    );
    api.route(
        "POST /standing-approvals",
        Write,
        201,
        "Ask for a standing approval, or give one",
        |c: Call<StandingRequest>| async move { c.context.stand(&c.body).await },
    );
    api.route("GET /approvals/{id}", Read, 200, "Get an approval and its plan", |c: Call| async move {
        c.context.approval(c.id().parse()?).await
    });
    api.route(
        "POST /approvals/{id}/decisions",
        Admin,
        200,
        "Vote, as an admin or an approver",
        |c: Call<Ballot>| async move { c.context.vote(c.id().parse()?, &c.body).await },
    );
    api.route("GET /approvals/{id}/decisions", Read, 200, "List votes", |c: Call| async move {
        c.context.votes(c.id().parse()?, &c.paging).await
    });
    api.route("POST /approvals/{id}/cancel", Write, 200, "Cancel a pending approval", |c: Call| async move {
        c.context.cancel_approval(c.id().parse()?).await
    });
    api.route(
        "POST /approvals/{id}/revoke",
        Write,
        200,
        "Take back a standing or unspent approval",
        |c: Call| async move { c.context.revoke_approval(c.id().parse()?).await },
    );
}

fn stops(api: &mut Api) {
    api.route("POST /killswitch", Admin, 201, "Engage a stop", |c: Call<StopRequest>| async move {
        c.context.engage_stop(&c.body).await
    });
    api.route(
        "GET /killswitch",
        Read,
        200,
        "List stops",
        |c: Call| async move { Ok(c.context.stops(&c.paging)) },
    );
    api.route("GET /killswitch/state", Read, 200, "Show the active stops", |c: Call| async move {
        Ok(c.context.stop_state())
    });
    api.route("GET /killswitch/{id}", Read, 200, "Get a stop", |c: Call| async move {
        c.context.item::<Stop>(c.id())
    });
    let status = Status {
        all: vec![200, 202],
        of: Some(|lifting| if let Lifting::Lifted(_) = lifting { 200 } else { 202 }),
    };
    api.route(
        "POST /killswitch/{id}/reenable",
        Admin,
        status,
        "Ask to lift a stop, or lift it",
        |c: Call<Reenable>| async move { c.context.lift_stop(c.id(), &c.body).await },
    );
    api.route(
        "POST /killswitch/{id}/review",
        Admin,
        200,
        "Review a lifted stop",
        |c: Call<Review>| async move { c.context.review_stop(c.id(), &c.body).await },
    );
}

pub(super) fn security(api: &mut Api) {
    api.route("GET /findings", Read, 200, "List findings", |c: Call<Nothing, FindingFilter>| async move {
        c.context.findings(&c.query, &c.paging).await
    });
    api.route("GET /findings/{id}", Read, 200, "Get a finding", |c: Call| async move {
        c.context.finding(c.id()).await
    });
    api.route("PATCH /findings/{id}", Write, 200, "Triage a finding", |c: Call<Triage>| async move {
        c.context.triage(c.id(), &c.body).await
    });
}
