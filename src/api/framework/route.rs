//! Declaring a route: its handler and its OpenAPI operation, from one description.
//!
//! utoipa's attribute macro cannot describe a handler that is generic over a kind, so operations
//! are built here. A query parameter that a route does not declare is refused, so the document
//! cannot leave one out.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request, State};
use axum::response::Response;
use axum::routing::MethodFilter;
use futures_util::future::BoxFuture;
use utoipa::ToSchema;
use utoipa::openapi::path::{Operation, OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::{
    Content, HttpMethod, ObjectBuilder, Paths, Ref, RefOr, Required, ResponseBuilder, Schema, Type,
};

use super::auth::Caller;
use super::call::Call;
use super::error::{ApiError, Code};
use super::limits::{self, RequestClass};
use super::{middleware, rights};
use crate::api::{Api, Overflow, Peer};
use crate::model::{Problem, Role};

/// Several times the largest manifest.
const DEFAULT_BODY_LIMIT: usize = 1024 * 1024;

/// A query parameter or a request header.
#[derive(Clone, Copy)]
pub(crate) struct Param {
    pub name: &'static str,
    pub of_type: ParamType,
    pub about: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ParamType {
    Text,
    Flag,
    Number,
    Header,
}

/// What a route accepts.
pub(crate) struct RequestRules {
    pub query: Vec<&'static str>,
    pub body_limit: usize,
    pub class: RequestClass,
    /// Whether the path's first parameter is a node's name.
    pub names_a_node: bool,
    /// The roles that may call it besides `admin`. `None` if it needs no token.
    roles: Option<Vec<Role>>,
    /// The one role that may, if not even `admin` does.
    sole_role: Option<Role>,
}

/// Boxed, so that all that is around a handler is compiled once and not for each route.
type Handler = Box<dyn Fn(Call) -> BoxFuture<'static, Result<Response, ApiError>> + Send + Sync>;

/// By its name, what adds a schema and all that it refers to. That is slow, so it is done only for the document.
pub(crate) type SchemaMakers = BTreeMap<String, fn(&mut Vec<(String, RefOr<Schema>)>)>;

pub(crate) struct Route {
    method: HttpMethod,
    path: String,
    operation: OperationBuilder,
    schemas: SchemaMakers,
    errors: Vec<Code>,
    rules: RequestRules,
    handler: Handler,
}

impl Route {
    pub fn new<H, F>(method: HttpMethod, path: impl Into<String>, handler: H) -> Self
    where
        H: Fn(Call) -> F + Send + Sync + 'static,
        F: Future<Output = Result<Response, ApiError>> + Send + 'static,
    {
        Self::with_boxed(method, path.into(), Box::new(move |call| Box::pin(handler(call))))
    }

    fn with_boxed(method: HttpMethod, path: String, handler: Handler) -> Self {
        let rules = RequestRules {
            query: Vec::new(),
            body_limit: DEFAULT_BODY_LIMIT,
            class: RequestClass::Brief,
            names_a_node: ["/v1/nodes/{", "/v1/pods/{"].iter().any(|start| path.starts_with(start)),
            roles: middleware::needs_token(&path).then(Vec::new),
            sole_role: None,
        };
        let operation = path_parameters(&path).fold(OperationBuilder::new(), OperationBuilder::parameter);
        Self { method, path, operation, schemas: SchemaMakers::new(), errors: Vec::new(), rules, handler }
    }

    /// `id` becomes a function's name in generated clients, so it never changes.
    pub fn named(mut self, tag: &str, id: impl Into<String>, summary: impl Into<String>) -> Self {
        self.operation = self.operation.tag(tag).operation_id(Some(id)).summary(Some(summary));
        self
    }

    pub fn about(mut self, description: impl Into<String>) -> Self {
        self.operation = self.operation.description(Some(description));
        self
    }

    /// Until this is called, a route that needs a token is for admins alone.
    pub fn open_to(mut self, roles: &[Role]) -> Self {
        self.rules.roles = Some(roles.to_vec());
        self
    }

    /// Not even an admin may call it, so that what it gives is shown to no person.
    pub fn for_role_alone(mut self, role: Role) -> Self {
        self.rules.sole_role = Some(role);
        self.open_to(&[role])
    }

    pub fn class(mut self, class: RequestClass) -> Self {
        self.rules.class = class;
        self
    }

    pub fn params(mut self, params: &[Param]) -> Self {
        for param in params {
            let (place, value_type) = match param.of_type {
                ParamType::Text => (ParameterIn::Query, Type::String),
                ParamType::Flag => (ParameterIn::Query, Type::Boolean),
                ParamType::Number => (ParameterIn::Query, Type::Integer),
                ParamType::Header => (ParameterIn::Header, Type::String),
            };
            self.rules.query.extend((param.of_type != ParamType::Header).then_some(param.name));
            let parameter = parameter(param.name, place, value_type, param.about).required(Required::False);
            self.operation = self.operation.parameter(parameter);
        }
        self
    }

    pub fn body<T: ToSchema>(mut self) -> Self {
        let schema = self.schema::<T>();
        self.body_of(schema, &["application/json", "application/yaml"])
    }

    pub fn body_of(mut self, schema: RefOr<Schema>, media_types: &[&str]) -> Self {
        let body = RequestBodyBuilder::new().required(Some(Required::True));
        let body = media_types
            .iter()
            .fold(body, |body, media| body.content(*media, Content::new(Some(schema.clone()))));
        self.operation = self.operation.request_body(Some(body.build()));
        self.errors(&[Code::Unreadable, Code::TooLarge])
    }

    pub fn optional_body<T: ToSchema>(mut self) -> Self {
        let content = Content::new(Some(self.schema::<T>()));
        self.operation = self
            .operation
            .request_body(Some(RequestBodyBuilder::new().content("application/json", content).build()));
        self.errors(&[Code::Unreadable, Code::TooLarge])
    }

    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.rules.body_limit = bytes;
        self
    }

    pub fn reply<T: ToSchema>(mut self, status: u16, description: &str) -> Self {
        let schema = self.schema::<T>();
        self.reply_of(status, description, Some(("application/json", schema)))
    }

    /// Answers 200 with a page of `T`, under a schema of its own name.
    pub fn reply_list<T: ToSchema>(mut self, description: &str) -> Self {
        self.schema::<T>();
        self.schemas.insert(list_name::<T>(), |schemas| {
            schemas
                .push((list_name::<T>(), super::openapi::list_of(Ref::from_schema_name(T::name()).into())));
        });
        let list = Ref::from_schema_name(list_name::<T>());
        self.reply_of(200, description, Some(("application/json", list.into())))
    }

    pub fn reply_of(
        mut self,
        status: u16,
        description: &str,
        content: Option<(&str, RefOr<Schema>)>,
    ) -> Self {
        let response = ResponseBuilder::new().description(description);
        let response = content
            .into_iter()
            .fold(response, |response, (media, schema)| response.content(media, Content::new(Some(schema))));
        self.operation = self.operation.response(status.to_string(), response);
        self
    }

    pub fn errors(mut self, codes: &[Code]) -> Self {
        self.errors.extend(codes);
        self
    }

    /// Registers `T` and all that it refers to, and returns a reference to it.
    pub fn schema<T: ToSchema>(&mut self) -> RefOr<Schema> {
        self.schemas.insert(T::name().into(), |schemas| {
            schemas.push((T::name().into(), T::schema()));
            T::schemas(schemas);
        });
        Ref::from_schema_name(T::name()).into()
    }

    pub fn serve_on(self, router: Router<Arc<Api>>) -> Router<Arc<Api>> {
        let filter = match self.method {
            HttpMethod::Post => MethodFilter::POST,
            HttpMethod::Put => MethodFilter::PUT,
            HttpMethod::Patch => MethodFilter::PATCH,
            HttpMethod::Delete => MethodFilter::DELETE,
            _ => MethodFilter::GET,
        };
        let served = Arc::new((self.rules, self.handler));
        let serve = move |State(api): State<Arc<Api>>,
                          path: Result<RawPathParams, RawPathParamsRejection>,
                          request: Request| async move {
            let (rules, handler) = &*served;
            let caller = admit(&api, rules, &request)?;
            let call = Call::read(api, caller, rules, path, request).await?;
            let admission = &call.api.admission;
            // Both are counted until the handler has answered.
            let _turn = if rules.class == RequestClass::Brief { Some(admission.turn().await?) } else { None };
            let _wait = if rules.class == RequestClass::Waiting {
                Some(admission.count_wait(&call.caller)?)
            } else {
                None
            };
            handler(call).await
        };
        router.route(&self.path, axum::routing::on(filter, serve))
    }

    pub fn describe_in(mut self, paths: &mut Paths, schemas: &mut SchemaMakers) {
        let is_guarded = self.rules.roles.is_some();
        if is_guarded {
            self.errors.extend([
                Code::Unauthorized,
                Code::Forbidden,
                Code::WrongCluster,
                Code::TooManyRequests,
                Code::DatabaseAway,
                Code::Overloaded,
            ]);
        }
        // An unknown query parameter.
        self.errors.push(Code::Invalid);
        let mut by_status: BTreeMap<u16, Vec<String>> = BTreeMap::new();
        for code in std::mem::take(&mut self.errors) {
            let codes = by_status.entry(code.status().as_u16()).or_default();
            let name = format!("`{}`", code.name());
            if !codes.contains(&name) {
                codes.push(name);
            }
        }
        for (status, codes) in by_status {
            let problem = self.schema::<Problem>();
            self = self.reply_of(status, &codes.join(", "), Some(("application/problem+json", problem)));
        }
        let mut operation: Operation = self.operation.build();
        operation.security = (!is_guarded).then(Vec::new);
        if let (Some(roles), Some(about)) = (&self.rules.roles, &mut operation.description) {
            let roles = self.rules.sole_role.map_or_else(|| rights::in_words(roles), |role| role.to_string());
            *about += &format!("\n\nRoles: {roles}.");
        }
        paths.add_path_operation(self.path, vec![self.method], operation);
        schemas.extend(self.schemas);
    }
}

/// All that can be refused before the body is read.
fn admit(api: &Api, rules: &RequestRules, request: &Request) -> Result<Caller, ApiError> {
    if rules.class != RequestClass::Vital && request.extensions().get::<Overflow>().is_some() {
        return Err(limits::overloaded("as many connections as it takes"));
    }
    let caller = request
        .extensions()
        .get::<Caller>()
        .ok_or_else(|| ApiError::internal("a request passed no middleware"))?;
    if rules.class == RequestClass::Login {
        let peer =
            request.extensions().get::<Peer>().ok_or_else(|| ApiError::internal("a request has no peer"))?;
        api.admission.check_login_rate(peer.0)?;
    }
    if let Some(roles) = &rules.roles {
        api.admission.check_rate(caller, rules.class)?;
        if let Some(role) = rules.sole_role.filter(|role| caller.role() != *role) {
            return Err(rights::forbidden(format!("Only a {role}'s own token may ask for this.")));
        }
        caller.check_role(roles)?;
    }
    Ok(caller.clone())
}

fn list_name<T: ToSchema>() -> String {
    format!("{}List", T::name())
}

fn parameter(name: &str, place: ParameterIn, value_type: Type, about: &str) -> ParameterBuilder {
    let schema = ObjectBuilder::new().schema_type(value_type);
    ParameterBuilder::new().name(name).parameter_in(place).description(Some(about)).schema(Some(schema))
}

fn path_parameters(path: &str) -> impl Iterator<Item = ParameterBuilder> {
    path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let about = match name {
            "node" => "The name of the node.",
            "app" => "The pod's app.",
            "sha" => "The manifest's sha.",
            "id" => "The object's id.",
            _ => "The object's name.",
        };
        parameter(name, ParameterIn::Path, Type::String, about).required(Required::True)
    })
}
