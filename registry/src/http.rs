//! The routes that serializers call, with Confluent's paths, fields and error codes.
//!
//! Queries are ignored. They ask for deleted schemas, of which there are none, for normalizing,
//! which is always done, or for another form of a Protobuf schema than the one registered.

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::schema::Definition;
use crate::store::{Compatibility, Registration};
use crate::{MAX_SCHEMA_BYTES, Registry};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// A schema travels as a JSON string, in which its quotes and line ends take two bytes each.
const MAX_BODY_BYTES: usize = 2 * MAX_SCHEMA_BYTES;

type Body = Result<Bytes, BytesRejection>;

pub(crate) fn routes() -> Router<Registry> {
    Router::new()
        .route("/", get(async || Answer(json!({}))))
        .route("/subjects", get(subjects))
        .route("/subjects/{subject}", post(look_up))
        .route("/subjects/{subject}/versions", get(versions).post(register))
        .route("/subjects/{subject}/versions/{version}", get(version))
        .route("/subjects/{subject}/versions/{version}/schema", get(text_of_version))
        .route("/schemas/types", get(async || Answer(json!(["JSON", "PROTOBUF", "AVRO"]))))
        .route("/schemas/ids/{id}", get(schema))
        .route("/schemas/ids/{id}/schema", get(text_of_schema))
        .route("/schemas/ids/{id}/subjects", get(subjects_of_schema))
        .route("/schemas/ids/{id}/versions", get(versions_of_schema))
        .route("/config", get(default_level).put(set_default_level))
        .route("/config/{subject}", get(level).put(set_level))
        // Newer serializers ask which subject a topic has, and use `TOPIC-value` if it has none.
        .route("/associations/resources/{namespace}/{name}", get(async || Answer(json!([]))))
        .fallback(async |method, uri| not_served(StatusCode::NOT_FOUND, &method, &uri))
        .method_not_allowed_fallback(async |method, uri| {
            not_served(StatusCode::METHOD_NOT_ALLOWED, &method, &uri)
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

async fn subjects(State(registry): State<Registry>) -> Answer {
    Answer(registry.subjects().names().collect())
}

async fn register(
    State(registry): State<Registry>,
    Path(subject): Path<String>,
    body: Body,
) -> Result<Answer> {
    Ok(Answer(json!({"id": registry.add(&subject, definition_in(body)?)?})))
}

async fn look_up(
    State(registry): State<Registry>,
    Path(subject): Path<String>,
    body: Body,
) -> Result<Answer> {
    describe(&registry, &subject, registry.look_up(&subject, definition_in(body)?)?)
}

async fn versions(State(registry): State<Registry>, Path(subject): Path<String>) -> Result<Answer> {
    Ok(Answer(registry.subjects().versions(&subject)?.map(|found| found.version).collect()))
}

async fn version(
    State(registry): State<Registry>,
    Path((subject, version)): Path<(String, String)>,
) -> Result<Answer> {
    let registration = registry.subjects().version(&subject, version.parse()?)?;
    describe(&registry, &subject, registration)
}

async fn text_of_version(
    State(registry): State<Registry>,
    Path((subject, version)): Path<(String, String)>,
) -> Result<Response> {
    let Registration { id, .. } = registry.subjects().version(&subject, version.parse()?)?;
    Ok(typed(registry.schemas().get(id)?.definition.schema.clone()))
}

async fn schema(State(registry): State<Registry>, Path(id): Path<String>) -> Result<Answer> {
    let id = known_id(&registry, id)?;
    Ok(Answer(json!(registry.schemas().get(id)?.definition)))
}

async fn text_of_schema(
    State(registry): State<Registry>,
    Path(id): Path<String>,
) -> Result<Response> {
    let id = known_id(&registry, id)?;
    Ok(typed(registry.schemas().get(id)?.definition.schema.clone()))
}

async fn subjects_of_schema(
    State(registry): State<Registry>,
    Path(id): Path<String>,
) -> Result<Answer> {
    let id = known_id(&registry, id)?;
    Ok(Answer(registry.subjects().uses_of(id).map(|(subject, _)| subject).collect()))
}

async fn versions_of_schema(
    State(registry): State<Registry>,
    Path(id): Path<String>,
) -> Result<Answer> {
    let id = known_id(&registry, id)?;
    let pair = |(subject, version): (&str, u32)| json!({"subject": subject, "version": version});
    Ok(Answer(registry.subjects().uses_of(id).map(pair).collect()))
}

async fn default_level(State(registry): State<Registry>) -> Answer {
    Answer(json!({"compatibilityLevel": registry.subjects().default_level}))
}

async fn set_default_level(State(registry): State<Registry>, body: Body) -> Result<Answer> {
    let level = level_in(body)?;
    registry.subjects().default_level = level;
    Ok(Answer(json!({"compatibility": level})))
}

async fn level(State(registry): State<Registry>, Path(subject): Path<String>) -> Result<Answer> {
    Ok(Answer(json!({"compatibilityLevel": registry.subjects().level(&subject)?})))
}

async fn set_level(
    State(registry): State<Registry>,
    Path(subject): Path<String>,
    body: Body,
) -> Result<Answer> {
    let level = level_in(body)?;
    registry.subjects().set_level(&subject, level)?;
    Ok(Answer(json!({"compatibility": level})))
}

fn describe(registry: &Registry, subject: &str, registration: Registration) -> Result<Answer> {
    let mut description = json!(registry.schemas().get(registration.id)?.definition);
    description["subject"] = subject.into();
    description["version"] = registration.version.into();
    description["id"] = registration.id.into();
    Ok(Answer(description))
}

fn known_id(registry: &Registry, text: String) -> Result<u32> {
    let id = text.parse().map_err(|_| Error::UnknownId(text))?;
    registry.schemas().get(id).map(|_| id)
}

fn bytes_of(body: Body) -> Result<Bytes> {
    // The only other cause is a broken connection, on which no answer arrives.
    body.map_err(|_| Error::TooLarge(MAX_BODY_BYTES, "bytes in a request"))
}

fn definition_in(body: Body) -> Result<Definition> {
    serde_json::from_slice(&bytes_of(body)?)
        .map_err(|error| Error::InvalidSchema(format!("the request does not parse: {error}")))
}

fn level_in(body: Body) -> Result<Compatibility> {
    #[derive(Deserialize)]
    struct Config {
        compatibility: Compatibility,
    }
    let config = serde_json::from_slice::<Config>(&bytes_of(body)?);
    Ok(config.map_err(|error| Error::InvalidLevel(error.to_string()))?.compatibility)
}

struct Answer(Value);

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        typed(self.0.to_string())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, code) = match self {
            Self::UnknownSubject(_) => (StatusCode::NOT_FOUND, 40401),
            Self::UnknownVersion(..) => (StatusCode::NOT_FOUND, 40402),
            Self::UnknownId(_) | Self::NotUnderSubject(_) => (StatusCode::NOT_FOUND, 40403),
            Self::NoSubjectLevel(_) => (StatusCode::NOT_FOUND, 40408),
            Self::InvalidSchema(_) => (StatusCode::UNPROCESSABLE_ENTITY, 42201),
            Self::InvalidVersion(_) => (StatusCode::UNPROCESSABLE_ENTITY, 42202),
            Self::InvalidLevel(_) => (StatusCode::UNPROCESSABLE_ENTITY, 42203),
            Self::InvalidSubject => (StatusCode::UNPROCESSABLE_ENTITY, 42208),
            Self::TooLarge(..) => (StatusCode::UNPROCESSABLE_ENTITY, 42209),
            Self::Protobuf(_) | Self::Mismatch { .. } => (StatusCode::UNPROCESSABLE_ENTITY, 422),
        };
        refusal(status, code, &self.to_string())
    }
}

fn not_served(status: StatusCode, method: &Method, uri: &Uri) -> Response {
    let message = format!("{method} {} is not served; docs/schemas.md says what is", uri.path());
    refusal(status, status.as_u16(), &message)
}

fn refusal(status: StatusCode, code: u16, message: &str) -> Response {
    (status, Answer(json!({"error_code": code, "message": message}))).into_response()
}

fn typed(body: String) -> Response {
    ([(CONTENT_TYPE, MEDIA_TYPE)], body).into_response()
}
