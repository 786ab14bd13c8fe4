//! Speaking ACME with the authority that the operator has named, with the challenge `http-01`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Full};
pub(super) use instant_acme::Account;
use instant_acme::{
    AccountBuilder, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, HttpClient, Identifier,
    NewAccount, NewOrder, OrderStatus, RetryPolicy,
};

use crate::http_client;
use crate::model::Host;

const TIME_TO_ANSWER: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1024 * 1024;
const POLLING: RetryPolicy = RetryPolicy::new()
    .initial_delay(Duration::from_millis(250))
    .backoff(1.5)
    .timeout(Duration::from_secs(90));

/// Its operator has accepted its terms.
pub(crate) struct Authority {
    pub directory: String,
    pub email: Option<String>,
    /// Who may sign the directory's own certificate. `None` trusts the system's.
    pub roots: Option<Vec<reqwest::Certificate>>,
}

pub(super) struct Order(instant_acme::Order);

struct Transport(reqwest::Client);

impl Authority {
    fn builder(&self) -> Result<AccountBuilder> {
        let client = http_client::for_url(&self.directory.parse()?, self.roots.as_deref())
            .timeout(TIME_TO_ANSWER)
            .build()?;
        Ok(Account::builder_with_http(Box::new(Transport(client))))
    }

    /// Also returns what [`Authority::sign_in`] needs.
    pub(super) async fn register(&self) -> Result<(Account, String)> {
        let contact = self.email.as_ref().map(|email| format!("mailto:{email}"));
        let contact = Vec::from_iter(contact.as_deref());
        let request =
            NewAccount { contact: &contact, terms_of_service_agreed: true, only_return_existing: false };
        let (account, credentials) = self
            .builder()?
            .create(&request, self.directory.clone(), None)
            .await
            .context("cannot make an account")?;
        Ok((account, serde_json::to_string(&credentials)?))
    }

    pub(super) async fn sign_in(&self, credentials: &[u8]) -> Result<Account> {
        let credentials = serde_json::from_slice(credentials)
            .ok()
            .context("the account's secret has been changed: delete it")?;
        Ok(self.builder()?.from_credentials(credentials).await?)
    }
}

impl Order {
    pub async fn place(account: &Account, hosts: &[Host]) -> Result<Self> {
        let identifiers: Vec<_> = hosts.iter().map(|host| Identifier::Dns(host.to_string())).collect();
        Ok(Self(account.new_order(&NewOrder::new(&identifiers)).await?))
    }

    /// What the proxies must answer, by token. A host that has been proved lately has none.
    pub async fn challenges(&mut self) -> Result<BTreeMap<String, String>> {
        let mut challenges = BTreeMap::new();
        let mut authorizations = self.0.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            if authorization.status == AuthorizationStatus::Pending {
                let challenge = authorization
                    .challenge(ChallengeType::Http01)
                    .context("the authority offers no http-01 challenge")?;
                challenges.insert(challenge.token.clone(), challenge.key_authorization().as_str().to_owned());
            }
        }
        Ok(challenges)
    }

    /// Asks the authority to look, and returns the chain and a new key, in PEM.
    pub async fn finish(mut self) -> Result<[String; 2]> {
        let mut authorizations = self.0.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            if authorization.status == AuthorizationStatus::Pending
                && let Some(mut challenge) = authorization.challenge(ChallengeType::Http01)
            {
                challenge.set_ready().await?;
            }
        }
        match self.0.poll_ready(&POLLING).await {
            Ok(OrderStatus::Ready) => {}
            other => {
                self.check_challenges().await?;
                bail!("the order is {:?}", other?);
            }
        }
        let key = self.0.finalize().await?;
        Ok([self.0.poll_certificate(&POLLING).await?, key])
    }

    /// Fails with the cause, which an order that is invalid has only in its challenges.
    async fn check_challenges(&mut self) -> Result<()> {
        let mut authorizations = self.0.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            let state = authorization.refresh().await?;
            if let Some(problem) = state.challenges.iter().find_map(|challenge| challenge.error.as_ref()) {
                let detail = problem.detail.as_deref().unwrap_or("it gave no cause");
                bail!("the authority did not reach a proxy at {}, port 80 ({detail})", state.identifier());
            }
        }
        Ok(())
    }
}

impl HttpClient for Transport {
    fn request(
        &self,
        request: hyper::Request<BodyWrapper<Bytes>>,
    ) -> BoxFuture<'static, Result<BytesResponse, instant_acme::Error>> {
        let client = self.0.clone();
        let exchange = async move {
            let (head, body) = request.into_parts();
            let request = hyper::Request::from_parts(head, body.collect().await?.to_bytes());
            let response = client.execute(request.try_into()?).await?;
            let mut answer = hyper::Response::new(());
            (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
            let body = http_client::body_within(response, MAX_ANSWER_BYTES)
                .await?
                .context("the authority's answer is too long")?;
            anyhow::Ok(answer.map(|()| Full::new(Bytes::from(body))).into())
        };
        exchange
            .map(|answer| answer.map_err(|error| instant_acme::Error::Other(format!("{error:#}").into())))
            .boxed()
    }
}
