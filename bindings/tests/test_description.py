"""The control API does what its description says. `cargo test` checks that it has every route."""

import json
import re
import urllib.error
import urllib.request

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate


class Api:
    """Makes calls, and checks each body and each answer against the description."""

    def __init__(self, url):
        self.url = url
        self.description = json.loads(self.send("get", "/openapi.json", None)[2])
        self.called = set()

    def send(self, method, path, body):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, method=method.upper())
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.headers.get_content_type(), answer.read()

    def check(self, value, schema):
        Draft202012Validator(schema | {"components": self.description["components"]}).validate(
            value
        )

    def parts(self, schema):
        """A schema, and each one that it refers to or is combined from."""
        if "$ref" in schema:
            schema = self.description["components"]["schemas"][schema["$ref"].split("/")[-1]]
        yield schema
        for part in schema.get("allOf", []) + schema.get("oneOf", []):
            yield from self.parts(part)

    def undescribed_fields(self, value, schema):
        """An answer may gain fields in a later release, so validation lets any field pass."""
        parts = list(self.parts(schema))
        fields = {name: it for part in parts for name, it in part.get("properties", {}).items()}
        if isinstance(value, list):
            for item in value:
                yield from self.undescribed_fields(item, schema.get("items", {}))
        elif isinstance(value, dict) and fields:
            yield from value.keys() - fields.keys()
            for name in value.keys() & fields.keys():
                yield from self.undescribed_fields(value[name], fields[name])

    def call(self, method, route, body=None, *, name="", expect=200):
        operation = self.description["paths"][route][method]
        if body is not None:
            self.check(body, operation["requestBody"]["content"]["application/json"]["schema"])
        status, kind, content = self.send(method, re.sub("{.*}", str(name), route), body)
        assert expect in (status, None), content

        response = operation["responses"]["200" if status == 200 else "default"]
        if "$ref" in response:
            response = self.description["components"]["responses"][response["$ref"].split("/")[-1]]
        answer = json.loads(content) if kind == "application/json" else content.decode()
        self.check(answer, response["content"][kind]["schema"])
        assert not set(self.undescribed_fields(answer, response["content"][kind]["schema"]))
        self.called.add((method, route))
        return answer if expect else status


@pytest.fixture
def api(kafka_cluster):
    return Api(kafka_cluster.control_url)


def example_of(schema):
    """A value of the right type, which need not name anything that exists."""
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][0]
    if schema["type"] == "object":
        return {name: example_of(part) for name, part in schema["properties"].items()}
    return {"string": "x", "integer": 1, "boolean": True}[schema["type"]]


def test_it_is_valid_openapi(api):
    validate(api.description)


def test_every_route_answers_as_described(api, kafka_cluster):
    records = "/topics/{topic}/records"
    record = {"key": "a", "value": {"base64": "/w=="}, "headers": [["h", "1"]], "partition": 0}
    for name in ("orders", "invoices"):
        api.call("post", "/topics", {"name": name, "partitions": 1, "replicas": 1, "settings": {}})
        api.call("post", records, {"records": [record]}, name=name)
    for ending in ("commit", "abort"):
        left = api.call("post", records, {"records": [record], "transaction": "open"}, name=name)
        api.call("post", f"/transactions/{{id}}/{ending}", name=left["transactional_id"])
    api.call("get", records, name="invoices")
    api.call("get", records, name="missing", expect=404)

    # A group with a member, a committed offset and a pending one fills every part of the state.
    kafka = {"bootstrap.servers": kafka_cluster.bootstrap_servers}
    consumer = Consumer(kafka | {"group.id": "g", "auto.offset.reset": "earliest"})
    consumer.subscribe(["orders"])
    consumer.commit(consumer.poll(), asynchronous=False)
    producer = Producer(kafka | {"transactional.id": "t"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("invoices", key="b")
    producer.flush()
    done = [TopicPartition("orders", 0, 1)]
    producer.send_offsets_to_transaction(done, consumer.consumer_group_metadata())

    fault = api.call("post", "/faults", {"api": "EndTxn", "action": "delay", "ms": 1})["id"]
    api.call("post", "/promises", {"exactly_once": "orders:invoices", "ordered": True})
    api.call("post", "/wait", {"until": "transaction_open", "transactional_id": "t"})
    api.call("put", "/sinks/{name}", {"rows": ["a", record]}, name="table")
    api.call("post", "/clock/advance", {"ms": 1})
    assert api.call("get", "/state")["groups"][0]["offsets"][0]["pending"]
    assert api.call("get", "/verdict")["findings"]
    assert api.call("get", "/groups/{group}/offsets", name="g")["offsets"]
    for route in ("/", "/faults", "/faults/{id}", "/history", "/openapi.json"):
        api.call("get", route, name=fault)
    api.call("post", "/faults/{id}/release", name=fault)
    api.call("delete", "/faults/{id}", name=fault)
    producer.abort_transaction()
    consumer.close()
    api.call("post", "/reset")

    assert api.called == {
        (method, route)
        for route, methods in api.description["paths"].items()
        for method in methods.keys() - {"parameters"}
        if not route.startswith("/operations/")
    }


def test_every_condition_is_understood(api):
    for condition in api.description["components"]["schemas"]["Until"]["oneOf"]:
        assert api.call("post", "/wait", example_of(condition), expect=None) in (200, 404, 504)


def test_every_action_and_field_of_a_rule_is_understood(api):
    fields = api.description["components"]["schemas"]["Rule"]["properties"]
    refusal = json.loads(api.send("post", "/faults", {})[2])["error"]
    assert refusal.partition("give one of ")[2].split(", ") == fields["action"]["enum"]

    for field in fields:
        assert b"no such field" not in api.send("post", "/faults", {field: None})[2]
