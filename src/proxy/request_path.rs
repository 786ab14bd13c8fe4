//! A request's path, which must mean the same to its pod as it did to the proxy.

/// What follows `prefix` in `path`, if that begins with it on whole segments.
pub(super) fn below<'a>(prefix: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether some server would take the path to step up or aside.
///
/// Servers differ on whether `%2f` and `\` divide segments, and on what `;` does in one. No browser sends a
/// dot segment, so refusing it in each of those readings costs nobody anything.
pub(super) fn has_dot_segment(path: &str) -> bool {
    if !path.bytes().any(|byte| byte == b'.' || byte == b'%') {
        return false;
    }
    let decoded: std::borrow::Cow<[u8]> = percent_encoding::percent_decode_str(path).into();
    let mut segments = decoded.split(|byte| b"/\\".contains(byte));
    segments.any(|segment| matches!(segment.split(|byte| b";\0".contains(byte)).next(), Some(b"." | b"..")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_matches_whole_segments() {
        let rests = ["/api", "/api/", "/api/v1", "/apiary", "/"].map(|path| below("/api", path));
        assert_eq!(rests, [Some(""), Some("/"), Some("/v1"), None, None]);
        assert_eq!(below("", "/anything"), Some("/anything"));
    }

    #[test]
    fn a_dot_segment_is_found_in_each_spelling_and_a_name_with_dots_is_not() {
        for path in [
            "/a/../b",
            "/a/..",
            "/./a",
            "/a/%2e%2E/b",
            "/a/.%2e%2fb",
            "/a/..;x/b",
            "/a\\..\\b",
            "/a%5c..%5cb",
            "/a/..%00/b",
        ] {
            assert!(has_dot_segment(path), "{path}");
        }
        for path in ["/", "/a..b/c", "/.well-known/x", "/a/.../b", "/main...topic", "/a%2fb", "/100%"] {
            assert!(!has_dot_segment(path), "{path}");
        }
    }
}
