use super::*;

fn parse(url: &str, variables: &[(&str, &str)]) -> Result<DatabaseUrl, UrlError> {
    let variable =
        |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).to_owned());
    DatabaseUrl::parse_in(url, &variable)
}

fn refusal(url: &str, variables: &[(&str, &str)]) -> String {
    parse(url, variables).err().unwrap_or_else(|| panic!("{url} was taken")).to_string()
}

#[test]
fn every_form_of_libpqs_names_the_same_settings() {
    for (url, settings) in [
        ("postgres://u@/db?host=/run/x", "dbname=db host=/run/x user=u"),
        ("postgresql://u:a%40b@%2Frun%2Fx:1/d%20b", "dbname=d b host=/run/x password=a@b port=1 user=u"),
        ("postgres://a:1,[::1]:2,c/db", "dbname=db host=a,::1,c port=1,2,"),
        ("postgres://a,b?port=7", "host=a,b port=7"),
        ("postgres://u:p@ss@h?user=a@b", "host=h password=p@ss user=a@b"),
        ("postgres://h?password=a#b&ssl=true", "host=h password=a#b sslmode=require"),
        ("postgres://h?ssl-mode=verify-full&ssl=true&ssl-ca=x", "host=h sslmode=verify-full sslrootcert=x"),
        ("postgres://h?options=-c+a%3D1&options[b]=2 3", r"host=h options=-c a=1 -c b=2\ 3"),
    ] {
        let pairs: Vec<_> =
            read_settings(url).unwrap().iter().map(|(key, value)| format!("{key}={value}")).collect();
        assert_eq!(pairs.join(" "), settings);
    }
}

#[test]
fn pg_dump_gets_only_keys_that_it_knows_and_no_password() {
    for url in
        ["postgres://me:a%40b@db/x?ssl-mode=require&pool=5", "postgres://me@db/x?password=a@b&ssl=true"]
    {
        let url = parse(url, &[]).unwrap();
        assert_eq!(url.for_libpq, "postgres:///?dbname=x&host=db&sslmode=require&user=me");
        assert_eq!(url.password.as_deref(), Some("a@b"));
    }
}

#[test]
fn an_unknown_key_gets_a_warning_unless_it_asks_for_security() {
    for pair in
        ["pool=5", "ssl=false", "channel_binding=prefer", "sslsni=1", "ssl_min_protocol_version=TLSv1.2"]
    {
        let warnings = parse(&format!("postgres://db/x?{pair}"), &[]).unwrap().warnings;
        assert_eq!(warnings, [format!("has the key {}, which is ignored", pair.split_once('=').unwrap().0)]);
    }
    for pair in [
        "ssl=1",
        "sslMode=Require",
        "slmode=verify-full",
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "sslcrl=revoked.pem",
        "ssl_min_protocol_version=TLSv1.3",
        "service=live",
    ] {
        let refusal = refusal(&format!("postgres://db/x?{pair}"), &[]);
        assert!(refusal.contains(pair.split_once('=').unwrap().0), "{refusal}");
    }
}

#[test]
fn a_variable_demands_as_much_as_its_key_unless_the_url_overrides_it() {
    for (variable, value, override_in_url) in [
        ("PGCHANNELBINDING", "require", "channel_binding=disable"),
        ("PGSSLMODE", "verify_full", "sslmode=require"),
        ("PGSERVICE", "live", "sslmode=require"),
    ] {
        assert!(refusal("postgres://db/x", &[(variable, value)]).contains(variable));
        assert!(parse(&format!("postgres://db/x?{override_in_url}"), &[(variable, value)]).is_ok());
    }
}

#[test]
fn the_systems_authorities_are_trusted_only_with_the_hosts_name() {
    assert!(refusal("postgres://db/x?sslmode=verify-ca", &[]).contains("names no authority"));
    assert!(refusal("postgres://db/x?sslmode=require&sslrootcert=system", &[]).contains("verify-full"));
    assert!(!parse("postgres://db/x?sslrootcert=system", &[]).unwrap().names_an_authority);
}

#[test]
fn a_password_that_was_not_encoded_is_not_repeated() {
    for url in ["postgres://me:hunter/2@db/x", "postgres://me:hunter?ssl2=x@db/x"] {
        let refusal = refusal(url, &[]);
        assert!(
            refusal.contains("%2F") && !refusal.contains("hunter") && !refusal.contains("ssl2"),
            "{refusal}"
        );
    }
}
