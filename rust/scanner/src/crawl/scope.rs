//! What a crawl speaks for: its roots, less what their options exclude.

use regex::RegexSet;

use super::walk::Seen;
use super::{Stamp, ancestors, below, clutter};

/// How the paths below a root are crawled.
#[derive(Default)]
pub struct Options {
    /// `modelindex.globs` turns globs into these expressions.
    pub exclude: Option<RegexSet>,
    /// None unless the user chose.
    pub follow_links: Option<bool>,
    pub checksum: bool,
    pub enter_all: bool,
}

#[derive(Default)]
pub struct Scope {
    pub roots: Vec<String>,
    /// Of this crawl's roots and of others. The nearest one above a path decides.
    options: foldhash::HashMap<String, Options>,
    excludes_something: bool,
    checksums_something: bool,
}

impl Scope {
    pub fn set_options(
        &mut self,
        root: String,
        exclude: &[String],
        follow_links: Option<bool>,
        checksum: bool,
        enter_all: bool,
    ) -> Result<(), regex::Error> {
        let exclude = (!exclude.is_empty()).then(|| RegexSet::new(exclude)).transpose()?;
        self.excludes_something |= exclude.is_some();
        self.checksums_something |= checksum;
        self.options.insert(root, Options { exclude, follow_links, checksum, enter_all });
        Ok(())
    }

    pub(super) fn options(&self, path: &str) -> &Options {
        const DEFAULT: &Options = &Options { exclude: None, follow_links: None, checksum: false, enter_all: false };
        ancestors(path).find_map(|above| self.options.get(above)).unwrap_or(DEFAULT)
    }

    pub(super) fn has_checksums(&self, path: &str) -> bool {
        self.checksums_something && self.options(path).checksum
    }

    /// Whether the walk of `root` never gets to the path. A root itself is never excluded.
    pub(super) fn hides(&self, root: &str, path: &str) -> bool {
        self.barrier(root, path).is_some()
    }

    /// Where the walk of `root` stops on its way to the path: at what is excluded, or at clutter of some kind.
    fn barrier<'a>(&self, root: &str, path: &'a str) -> Option<(&'a str, Option<&'static str>)> {
        let steps = ancestors(path).zip(ancestors(path).skip(1)).take_while(|(step, _)| step.len() > root.len());
        let stop = |(step, folder)| match self.excludes_something && self.options(folder).excludes(step) {
            true => Some((step, None)),
            false => clutter::kind(step).filter(|_| !self.options(folder).enter_all).map(|kind| (step, Some(kind))),
        };
        steps.filter_map(stop).last()
    }

    /// What a walk would have seen of an object.
    pub fn see_object(&self, root: &str, url: String, stamp: Stamp) -> Option<Seen> {
        let Some((step, kind)) = self.barrier(root, &url) else {
            return Some(Seen { path: url, stamp: Some(stamp), obstacle: None });
        };
        Some(Seen { path: step.into(), stamp: (step == url).then_some(stamp), obstacle: clutter::obstacle(kind?) })
    }

    /// Whether the walk of a folder above the path would leave it out by default.
    pub fn is_in_clutter(path: &str) -> bool {
        ancestors(path).any(|step| clutter::kind(step).is_some())
    }

    /// Whether this crawl would have seen a file at the path.
    pub(super) fn covers(&self, path: &str) -> bool {
        self.roots.iter().any(|root| below(path, root).is_some() && !self.hides(root, path))
    }

    /// Whether the path was left out, on request or as clutter. That does not hold in a root of its own.
    pub(super) fn excludes(&self, path: &str) -> bool {
        let root = || ancestors(path).find(|above| self.options.contains_key(*above));
        self.contains(path) && (self.options(path).excludes(path) || root().is_some_and(|root| self.hides(root, path)))
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.roots.iter().any(|root| below(path, root).is_some())
    }
}

impl Options {
    pub(super) fn excludes(&self, path: &str) -> bool {
        self.exclude.as_ref().is_some_and(|exclude| exclude.is_match(path))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::scope;

    #[test]
    fn an_excluded_folder_is_not_covered() {
        let scope = scope(&["/m"], &["^/m/tmp(/|$)"]);
        assert!(scope.covers("/m/tmp2/a.pt") && !scope.excludes("/m/tmp2/a.pt"));
        assert!(!scope.covers("/m/tmp/a.pt") && scope.excludes("/m/tmp/a.pt"));
        assert!(!scope.covers("/m2/a.pt"));
    }

    #[test]
    fn a_root_in_an_excluded_folder_keeps_its_own_options() {
        let mut scope = scope(&["/m"], &["^/m/tmp(/|$)"]);
        scope.set_options("/m/tmp/keep".into(), &[], None, true, false).unwrap();
        assert!(!scope.covers("/m/tmp/keep/a.pt") && !scope.excludes("/m/tmp/keep/a.pt"));
        assert!(scope.options("/m/tmp/keep/a.pt").checksum && !scope.options("/m/a.pt").checksum);
    }
}
