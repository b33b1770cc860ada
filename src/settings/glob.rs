//! The globs of rules, and of the parts of a table.

use globset::{GlobBuilder, GlobMatcher};
use toml::Value;

/// As in .gitignore, a pattern with no slash matches a name at any depth.
pub(crate) fn compile_glob(glob: &str) -> Result<GlobMatcher, String> {
    let mut pattern = if glob.contains('/') {
        glob.trim_start_matches("./").trim_start_matches('/').to_owned()
    } else {
        format!("**/{glob}")
    };
    if pattern.ends_with('/') {
        pattern.push_str("**");
    }
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    Ok(glob.map_err(|error| error.to_string())?.compile_matcher())
}

pub(super) fn pattern(value: &Value) -> Result<String, String> {
    let glob = value.as_str().ok_or("expected a glob, such as \"*.parquet\"")?;
    compile_glob(glob).map(|_| glob.to_owned())
}
