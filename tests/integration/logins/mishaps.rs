//! Providers that change their keys, fail or stall, and callers who flood.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn it_follows_a_change_of_keys_and_a_flood_of_unknown_key_ids_asks_the_provider_at_a_bounded_rate() {
    let issuer = Issuer::start().await;
    let server = trusting(&issuer, viewers()).await;
    let began = std::time::Instant::now();
    let old = issuer.id_token(json!({}));
    server.log_in(&old).await.expect(201);
    server.log_in(&old).await.expect(201);
    assert_eq!(issuer.requests_for("/keys"), 1);

    issuer.change_key("second");
    server.log_in(&issuer.id_token(json!({}))).await.expect(201);
    server.log_in(&old).await.problem(401, "unauthorized");
    for number in 0..200 {
        let unknown = issuer.id_token_with(json!({"kid": number.to_string()}), json!({}));
        server.log_in(&unknown).await.problem(401, "unauthorized");
    }
    assert!(issuer.requests_for("/keys") as u64 <= 3 + began.elapsed().as_secs() / 5);

    // Under the same id, and with the rate used up.
    issuer.change_key("second");
    let newest = issuer.id_token(json!({}));
    eventually("it has the new key", async || (server.log_in(&newest).await.status == 201).then_some(()))
        .await;
}

#[tokio::test]
async fn a_provider_that_is_slow_or_sends_rubbish_gives_a_clear_error() {
    let server = Server::with(&["--no-farms"]).await;
    type Mishap = fn(&Issuer);
    let mishaps: [(Mishap, &str); 8] = [
        (|issuer| issuer.hang(Issuer::DISCOVERY), "did not answer within 4 s"),
        (|issuer| issuer.answer(Issuer::DISCOVERY, 200, "<html>"), "sent no discovery document"),
        (|issuer| issuer.answer(Issuer::DISCOVERY, 503, ""), "answered 503"),
        (
            |issuer| {
                issuer.answer(
                    Issuer::DISCOVERY,
                    200,
                    issuer.discovery().with(json!({"issuer": "https://other.example"})),
                )
            },
            "calls itself https://other.example",
        ),
        (
            |issuer| {
                issuer.answer(
                    Issuer::DISCOVERY,
                    200,
                    issuer.discovery().with(json!({"jwks_uri": "file:///keys"})),
                )
            },
            "which is no https:// URL",
        ),
        (|issuer| issuer.answer("/keys", 200, "[]"), "sent no set of keys"),
        (|issuer| issuer.answer("/keys", 200, json!({"keys": [7]})), "publishes no key"),
        (|issuer| issuer.answer("/keys", 200, " ".repeat(2 << 20)), "more than 1 MiB"),
    ];
    // They all stay up, so that no two get the same port and are taken for one issuer.
    let issuers = join_all(mishaps.iter().map(|_| Issuer::start())).await;
    for (issuer, (mishap, words)) in issuers.iter().zip(mishaps) {
        mishap(issuer);
        assert!(server.put(CI, issuer.provider(viewers())).await.status < 300);
        let problem = server.log_in(&issuer.id_token(json!({}))).await.problem(502, "provider_failed");
        assert!(text(&problem["detail"]).contains(words), "{problem}");
    }
}

#[tokio::test]
async fn a_provider_that_is_down_stops_only_its_own_new_logins() {
    let (issuer, stalled) = (Issuer::start().await, Issuer::for_people().await);
    let mut server = Server::with(&["--max-requests", "2", "--login-rate-limit", "100000"]).await;
    server.put(CI, issuer.provider(viewers())).await.expect(201);
    server
        .put("/v1/identity-providers/people", json!({"issuer": stalled.url, "client_id": "rollfarm"}))
        .await
        .expect(201);
    stalled.hang("/token");
    let code = json!({"provider": "people", "device_code": "x"});
    let waiting: Vec<_> =
        (0..40).map(|_| tokio::spawn(server.post("/v1/logins", code.clone()).into_future())).collect();
    eventually("its turns are taken", async || (stalled.requests_for("/token") >= 32).then_some(())).await;
    let viewer = server.logged_in(&issuer.id_token(json!({}))).await;
    viewer.read("/v1/nodes").await;
    for reply in join_all(waiting).await {
        assert!(["provider_failed", "overloaded"].contains(&text(&reply.unwrap().body["code"])));
    }

    issuer.answer(Issuer::DISCOVERY, 500, "");
    server.restart().await;
    viewer.until("/v1/nodes", |_| true).await;
    server.log_in(&issuer.id_token(json!({}))).await.problem(502, "provider_failed");
}

#[tokio::test]
async fn logins_have_a_rate_and_a_size_of_their_own() {
    let server = Server::with(&["--login-rate-limit", "1"]).await;
    let problem = server.log_in(&"x".repeat(65 * 1024)).await.problem(413, "too_large");
    assert!(text(&problem["detail"]).contains("64 KiB"));
    let refused = eventually("the rate is used up", async || {
        Some(server.log_in("x").await).filter(|reply| reply.status != 401)
    })
    .await;
    refused.problem(429, "too_many_requests");
    assert!(refused.header("retry-after").is_some());
    server.grant(json!({"name": "v", "role": "viewer"})).await.read("/v1/nodes").await;

    let from_elsewhere =
        reqwest::Client::builder().no_proxy().tls_certs_only([]).local_address(Some([127, 0, 0, 2].into()));
    let reply =
        from_elsewhere.build().unwrap().get(format!("{}/v1/logins/providers", server.url())).send().await;
    assert_eq!(reply.unwrap().status(), 200);
}

#[tokio::test]
async fn a_code_is_good_only_for_the_login_that_asked_for_it() {
    let issuer = Issuer::for_people().await;
    let server = Server::start().await;
    server
        .put(CI, json!({"issuer": issuer.url, "client_id": "rollfarm", "rules": viewers()}))
        .await
        .expect(201);
    let back = json!({"provider": "ci", "redirect_uri": "http://localhost:7641/callback"});
    let begin = async || server.post("/v1/logins/browser", back.clone()).await.expect(200);
    let (victim, thief) = (begin().await, begin().await);
    let url = url::Url::parse(text(&victim["url"])).unwrap();
    let sent: std::collections::HashMap<_, _> = url.query_pairs().collect();
    assert_eq!((&*sent["code_challenge_method"], &*sent["scope"]), ("S256", "openid email profile"));
    assert!(!url.as_str().contains(text(&victim["code_verifier"])));

    // This issuer ignores PKCE.
    issuer.accept_codes(json!({"nonce": sent["nonce"]}));
    let finish = |begun: &Value| {
        server.post(
            "/v1/logins",
            back.clone().with(json!({"code": "c", "code_verifier": begun["code_verifier"]})),
        )
    };
    finish(&thief).await.problem(401, "unauthorized");
    let token = finish(&victim).await.expect(201);
    assert_eq!((time(&token["expires_at"]) - time(&token["created_at"])).num_hours(), 8);

    let for_another = issuer.id_token(json!({"aud": ["rollfarm", "other"], "azp": "other"}));
    server.log_in(&for_another).await.problem(401, "unauthorized");

    issuer.answer("/token", 400, json!({"error": "invalid_grant", "error_description": "It was used"}));
    assert!(finish(&victim).await.text.contains("refused: invalid_grant: It was used"));
    issuer.answer("/token", 200, "<html>");
    finish(&victim).await.problem(502, "provider_failed");
    issuer.answer("/token", 403, json!({"error": "slow_down"}));
    server
        .post("/v1/logins", json!({"provider": "ci", "device_code": "d"}))
        .await
        .problem(429, "too_many_requests");
}
