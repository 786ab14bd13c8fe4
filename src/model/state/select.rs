//! The objects that a filter matches, for lists and for the start of a watch.

use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;

use crate::model::{
    self, Candidates, Filter, Fleet, Kind, NodeName, Pod, PodKey, RcId, Record, Stored, for_each_stored_kind,
};

macro_rules! declare_select_records {
    ($($module:ident::$kind:ident => $table:ident,)*) => {
        impl Fleet {
            /// Everything that matches, kind by kind.
            pub fn select_records<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = Record> + 'a {
                std::iter::empty()$(.chain(self.select_as_records::<model::$kind>(filter)))*
            }
        }
    };
}
for_each_stored_kind!(declare_select_records);

impl Fleet {
    /// The objects of one kind that match, in key order, starting after `after`.
    pub fn select<'a, K: Stored>(
        &'a self,
        filter: &'a Filter,
        after: Option<&'a K::Key>,
    ) -> impl Iterator<Item = Arc<K>> + 'a {
        let candidates = K::indexed(self, filter, after).unwrap_or_else(|| {
            let start = after.cloned().map_or(Bound::Unbounded, Bound::Excluded);
            Box::new(K::table(self).range((start, Bound::Unbounded)).map(|(_, object)| object))
        });
        let takes_all = filter.takes_all_of(K::NAME);
        candidates.filter(move |object| takes_all || filter.matches(K::NAME, &object.facets())).cloned()
    }

    fn select_as_records<'a, K: Stored>(&'a self, filter: &'a Filter) -> impl Iterator<Item = Record> + 'a {
        let wanted = filter.kinds.contains(&K::NAME).then(|| self.select::<K>(filter, None));
        wanted.into_iter().flatten().map(K::record)
    }

    /// The pods after `after` that may match, if the filter names a node, an RC or an app.
    pub(in crate::model) fn indexed_pods<'a>(
        &'a self,
        filter: &Filter,
        after: Option<&'a PodKey>,
    ) -> Option<Candidates<'a, Pod>> {
        let owner = filter.owner.as_ref().and_then(|owner| owner.parse::<RcId>().ok());
        let from_node = |pods: Option<&'a OrdMap<NodeName, Arc<Pod>>>| -> Candidates<'a, Pod> {
            let start = after.map_or(Bound::Unbounded, |after| Bound::Included(&after.node));
            Box::new(
                pods.into_iter()
                    .flat_map(move |pods| pods.range::<_, NodeName>((start, Bound::Unbounded)))
                    .map(|(_, pod)| pod),
            )
        };
        let pods = match (&filter.node, owner, &filter.app) {
            (Some(node), _, _) => Box::new(self.pods_on(node)),
            (None, Some(id), _) => {
                let app = self.indexes.pods_of_rcs.get(&id).map(|(app, _)| app);
                from_node(app.and_then(|app| self.indexes.pods_by_app.get(app)))
            }
            (None, None, Some(app)) => from_node(self.indexes.pods_by_app.get(app)),
            (None, None, None) => return None,
        };
        Some(Box::new(pods.skip_while(move |pod| after.is_some_and(|after| pod.key() <= *after))))
    }
}
