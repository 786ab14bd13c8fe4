//! The `Warning` header: `299 - "text"`. A proxy may join several with commas.

/// The text of each warning in one header.
pub(super) fn texts(header: &str) -> Vec<String> {
    let mut texts = Vec::new();
    let mut chars = header.chars();
    while chars.any(|c| c == '"') {
        let mut text = String::new();
        while let Some(c) = chars.next().filter(|&c| c != '"') {
            text.extend(if c == '\\' { chars.next() } else { Some(c) });
        }
        texts.push(text);
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::texts;

    #[test]
    fn escapes_are_undone_and_joined_warnings_are_split() {
        assert_eq!(texts(r#"299 - "a \"b\", c\\", 299 - "d""#), [r#"a "b", c\"#, "d"]);
        assert!(texts("299 -").is_empty());
    }
}
