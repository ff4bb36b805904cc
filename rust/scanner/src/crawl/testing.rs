//! Whole crawls over made-up listings, for unit tests.

use super::ledger::{Indexed, Record, Role, Stamp, to_msgpack};
use super::plan::CRAWL_SHIFT;
use super::{Ledger, Listing, Plan, Policy, Scope, Seen, Settled};

pub fn scope(roots: &[&str], exclude: &[&str]) -> Scope {
    let exclude: Vec<_> = exclude.iter().map(ToString::to_string).collect();
    let mut scope = Scope::default();
    for &root in roots {
        scope.roots.push(root.into());
        scope.set_options(root.into(), &exclude, None, false, false).unwrap();
    }
    scope
}

/// A file whose content is told by a number.
pub fn file(path: &str, content: i64) -> Seen {
    let stamp = Stamp { size: 100, modified: content * 1000, changed: content, node: 1, user: None };
    Seen { path: path.into(), stamp: Some(stamp), obstacle: None }
}

pub fn plan(crawl_id: i64, ledger: Ledger, scope: &Scope, seen: Vec<Seen>) -> crate::Result<Plan> {
    Plan::new(crawl_id, ledger, Listing { seen, ..Listing::default() }, scope, Policy::default())
}

/// Read every file as a model.
pub fn finish(mut plan: Plan) -> Settled {
    let first = plan.crawl_id << CRAWL_SHIFT | 1 << 20;
    let read = (first..).zip(std::mem::take(&mut plan.jobs)).map(|(entry, job)| {
        let model = Indexed { entry, facts: 1, ..Indexed::default() };
        let model = job.seen.stamp.map(|_| Box::new(model));
        let (path, stamp, checksummed) = (job.seen.path, job.seen.stamp, job.checksum);
        Record { path, stamp, role: Role::Artifact, model, checksummed, ..Record::default() }
    });
    plan.record(&to_msgpack(&read.collect::<Vec<_>>())).unwrap();
    plan.finish()
}

pub fn crawl(crawl_id: i64, ledger: Ledger, root: &str, seen: Vec<Seen>) -> Settled {
    finish(plan(crawl_id, ledger, &scope(&[root], &[]), seen).unwrap())
}

/// The ledger after a first crawl of `/m`.
pub fn ledger_of(seen: Vec<Seen>) -> Ledger {
    crawl(1, Ledger::default(), "/m", seen).ledger.unwrap()
}
