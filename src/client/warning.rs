//! The `Warning` header: `299 - "text"`. A proxy may join several with commas.

/// The text of each warning in one header.
pub(super) fn texts(header: &str) -> Vec<String> {
    let mut texts = Vec::new();
    let mut chars = header.chars();
    // Each turn skips to an opening quote, and reads up to the closing one.
    while chars.any(|c| c == '"') {
        let mut text = String::new();
        while let Some(c) = chars.next() {
            match c {
                '"' => break,
                '\\' => text.extend(chars.next()),
                _ => text.push(c),
            }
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
