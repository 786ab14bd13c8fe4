//! Alerts, which farms alone write.

use crate::api::framework::resource::Resource;
use crate::api::framework::route::{Param, Route};
use crate::api::framework::verbs;
use crate::model::Alert;

impl Resource for Alert {
    const NOUN: (&str, &str) = ("an alert", "alerts");
    const ABOUT: &str = "Conditions that a person should hear of.";
    const FILTERS: &[Param] = &[verbs::APP];

    fn routes() -> Vec<Route> {
        verbs::read_routes::<Alert>()
    }
}
