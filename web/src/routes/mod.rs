//! Every route, by the module of the API that it belongs to.

mod administration;
mod governance;
mod items;
mod orchestration;
mod proof;
mod tasks;

use crate::api::Api;

type Routes = fn(&mut Api);

pub(crate) fn all() -> Api {
    let mut api = Api::default();
    let modules: [(&str, Routes); 10] = [
        ("/v1/m/orchestration", orchestration::routes),
        ("/v1/m/governance", governance::routes),
        ("/v1/m/finops", items::finops),
        ("/v1/m/notify", items::notify),
        ("/v1/m/eventing", items::eventing),
        ("/v1/m/security", governance::security),
        ("/v1/m/ledger", proof::routes),
        ("/v1/m", administration::routes),
        ("", tasks::routes),
        ("/api", tasks::routes),
    ];
    for (prefix, add) in modules {
        api.prefix = prefix.into();
        add(&mut api);
    }
    api
}
