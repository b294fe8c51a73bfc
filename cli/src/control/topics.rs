//! Routes for topics, and for writing a test's input and reading its output.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{post, put};
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use dashmap::DashMap;
use ktrial::{Cluster, NewRecord, OpenTransaction, Record, Row, Topic};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};

use super::body::Body;
use super::{Answer, Problem, Routes, done, stream};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/topics", post(create))
        .route("/topics/{topic}/records", post(write).get(read))
        .route("/sinks/{name}", put(set_sink))
        .route("/transactions/{id}/commit", post(commit))
        .route("/transactions/{id}/abort", post(abort))
        .layer(Extension(LeftOpen::default()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewTopic {
    name: String,
    partitions: Option<i32>,
    replicas: Option<i16>,
    #[serde(default)]
    settings: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Write {
    records: Vec<JsonRecord>,
    transaction: Option<Ending>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sink {
    rows: Vec<JsonRow>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a record, or an identity as a string")]
enum JsonRow {
    Identity(String),
    Record(JsonRecord),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Committed,
    Aborted,
    Open,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonRecord {
    key: Option<Blob>,
    value: Option<Blob>,
    #[serde(default)]
    headers: Vec<(String, Blob)>,
    partition: Option<i32>,
    timestamp: Option<i64>,
}

/// Bytes in JSON: a string if they are UTF-8, and otherwise `{"base64": "..."}`.
struct Blob(Vec<u8>);

/// The fixture transactions that were left open, by transactional id.
#[derive(Clone, Default)]
struct LeftOpen(Arc<DashMap<String, OpenTransaction>>);

async fn create(cluster: State<Arc<Cluster>>, Body(new): Body<NewTopic>) -> Answer {
    let mut topic = Topic::new(new.name, new.partitions.unwrap_or(1));
    if let Some(replicas) = new.replicas {
        topic = topic.replicas(replicas);
    }
    for (name, value) in new.settings {
        topic = topic.set(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    }
    cluster.create_topic_with(topic)?;
    done()
}

async fn write(
    cluster: State<Arc<Cluster>>,
    left_open: Extension<LeftOpen>,
    topic: Path<String>,
    Body(Write { records, transaction }): Body<Write>,
) -> Answer {
    match transaction {
        None => cluster.write(&topic, records)?,
        Some(Ending::Committed) => cluster.write_committed(&topic, records)?,
        Some(Ending::Aborted) => cluster.write_aborted(&topic, records)?,
        Some(Ending::Open) => {
            let open = cluster.write_open(&topic, records)?;
            let id = open.transactional_id().to_owned();
            left_open.insert(open);
            return Ok(Json(json!({ "transactional_id": id })));
        }
    }
    done()
}

#[derive(Serialize)]
struct Records {
    #[serde(serialize_with = "each_record")]
    records: Vec<Record>,
}

fn each_record<S: Serializer>(records: &[Record], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(records.iter().cloned().map(to_json))
}

async fn read(cluster: State<Arc<Cluster>>, topic: Path<String>) -> Result<Response, Problem> {
    Ok(stream::json(Records { records: cluster.committed_records(&topic)? }).await)
}

async fn set_sink(
    cluster: State<Arc<Cluster>>,
    Path(name): Path<String>,
    Body(sink): Body<Sink>,
) -> Answer {
    let rows = sink.rows.into_iter().map(|row| match row {
        JsonRow::Identity(identity) => Row::from(identity),
        JsonRow::Record(record) => NewRecord::from(record).into(),
    });
    cluster.set_sink(name, rows);
    done()
}

async fn commit(left_open: Extension<LeftOpen>, id: Path<String>) -> Answer {
    left_open.take(&id)?.commit()?;
    done()
}

async fn abort(left_open: Extension<LeftOpen>, id: Path<String>) -> Answer {
    left_open.take(&id)?.abort()?;
    done()
}

impl LeftOpen {
    fn insert(&self, open: OpenTransaction) {
        self.0.insert(open.transactional_id().to_owned(), open);
    }

    fn take(&self, id: &str) -> Result<OpenTransaction, Problem> {
        self.0.remove(id).map(|(_, open)| open).ok_or_else(|| {
            let message = format!("there is no open fixture transaction {id:?}");
            Problem::new(StatusCode::NOT_FOUND, message)
        })
    }
}

impl From<JsonRecord> for NewRecord {
    fn from(given: JsonRecord) -> Self {
        let mut record = Self::new();
        if let Some(Blob(key)) = given.key {
            record = record.key(key);
        }
        if let Some(Blob(value)) = given.value {
            record = record.value(value);
        }
        if let Some(partition) = given.partition {
            record = record.partition(partition);
        }
        if let Some(timestamp) = given.timestamp {
            record = record.timestamp(timestamp);
        }
        given.headers.into_iter().fold(record, |record, (name, value)| record.header(name, value.0))
    }
}

fn to_json(record: Record) -> Value {
    let headers = record.headers.into_iter().map(|(name, value)| json!([name, blob(value)]));
    json!({
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
        "key": blob(record.key),
        "value": blob(record.value),
        "headers": headers.collect::<Value>(),
    })
}

fn blob(bytes: Option<Vec<u8>>) -> Value {
    match bytes.map(String::from_utf8) {
        None => Value::Null,
        Some(Ok(text)) => text.into(),
        Some(Err(binary)) => json!({ "base64": BASE64_STANDARD.encode(binary.as_bytes()) }),
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = r#"give a string, or {"base64": "..."} for other bytes"#)]
        enum Form {
            Text(String),
            Binary { base64: String },
        }

        match Form::deserialize(deserializer)? {
            Form::Text(text) => Ok(Self(text.into_bytes())),
            Form::Binary { base64 } => {
                BASE64_STANDARD.decode(base64).map(Self).map_err(de::Error::custom)
            }
        }
    }
}
