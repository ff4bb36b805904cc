//! `--exclude` globs. As in `.gitignore`, one matches at any depth below a root, and `*` stops at a slash.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{ancestors, below};

#[derive(Default)]
pub struct Excludes {
    relative: GlobSet,
    absolute: GlobSet,
}

impl Excludes {
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let (mut relative, mut absolute) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for pattern in patterns {
            let pattern = pattern.trim_end_matches('/');
            let (set, pattern) = match pattern.starts_with('/') || pattern.contains("://") {
                true => (&mut absolute, pattern.into()),
                false => (&mut relative, format!("**/{}", pattern.trim_start_matches("./"))),
            };
            set.add(GlobBuilder::new(&pattern).literal_separator(true).build()?);
        }
        Ok(Self { relative: relative.build()?, absolute: absolute.build()? })
    }

    /// Whether a glob matches the path itself. The folders above the root play no part.
    pub fn matches(&self, root: &str, path: &str) -> bool {
        !self.is_empty()
            && below(path, root).is_some_and(|rest| {
                // The dot lets `*/scratch` match right below the root.
                !rest.is_empty() && (self.absolute.is_match(path) || self.relative.is_match(format!("./{rest}")))
            })
    }

    /// Whether a glob matches the path, or a folder between it and the root.
    pub fn hides(&self, root: &str, path: &str) -> bool {
        !self.is_empty() && ancestors(path).any(|path| self.matches(root, path))
    }

    fn is_empty(&self) -> bool {
        self.relative.is_empty() && self.absolute.is_empty()
    }
}
