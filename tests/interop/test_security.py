"""TLS and SASL: each library's logins, and the errors that it gets, on both brokers."""

import json
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import (
    AclOperation,
    AdminClient,
    ResourceType,
    ScramMechanism,
    UserScramCredentialDeletion,
)

from harness import DEADLINE_S, builds
from harness.brokers import KAFKA_SH, serve_ktrial
from harness.catalog import LIBRARIES, using
from harness.driver import ClientError, Driver
from harness.examples import edited
from harness.explorations import explore
from harness.observer import COMMITTED, unique, until
from harness.process import output_of
from harness.security import (
    ADMIN,
    PASSWORD,
    SecureBroker,
    create_user,
    ktrial_flags,
    make_authority,
    serve_secure_kafka,
)


class Errors(NamedTuple):
    """What a library calls each error."""

    password: str
    topic: str
    transactional_id: str


FORBIDDEN_ID = "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"
ERRORS = {
    # A record that waited for the forbidden partition is reported as purged.
    "confluent-kafka": Errors("_AUTHENTICATION", "_PURGE_QUEUE", FORBIDDEN_ID),
    "aiokafka": Errors(
        "KafkaConnectionError",
        "TopicAuthorizationFailedError",
        "TransactionalIdAuthorizationFailed",
    ),
    "java": Errors(
        "SaslAuthenticationException",
        "TopicAuthorizationException",
        "TransactionalIdAuthorizationException",
    ),
    "franz-go": Errors("SASL_AUTHENTICATION_FAILED", "TOPIC_AUTHORIZATION_FAILED", FORBIDDEN_ID),
    # It first asks for a producer id with no transactional id, which takes a right to write.
    "kafkajs": Errors(
        "KafkaJSSASLAuthenticationError", "CLUSTER_AUTHORIZATION_FAILED", FORBIDDEN_ID
    ),
}

EVERY_RIGHT = dict.fromkeys(
    [ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID], AclOperation.ALL
)

each_library = using(*(library for library in LIBRARIES if library.name in ERRORS))


@pytest.fixture(scope="module")
def tls_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    make_authority(folder)
    return folder


@pytest.fixture(scope="module", params=["ktrial", pytest.param("apache", marks=pytest.mark.full)])
def broker(request, tls_dir, tmp_path_factory):
    if request.param == "ktrial":
        with serve_ktrial(*ktrial_flags(tls_dir)) as server:
            yield SecureBroker(server.bootstrap, tls_dir)
    else:
        with serve_secure_kafka(tls_dir, tmp_path_factory.mktemp("kafka")) as bootstrap:
            yield SecureBroker(bootstrap, tls_dir)


@pytest.fixture
def observer(broker):
    observer = broker.observer()
    with observer.admin:
        yield observer


@pytest.fixture
def start_driver(client, tls_dir):
    with ExitStack() as drivers:

        def start(bootstrap):
            driver = drivers.enter_context(Driver(*client.command(), bootstrap))
            driver.use_tls(tls_dir)
            return driver

        yield start


def commit_one(driver, topic):
    driver.init(unique("shop"))
    driver.begin()
    driver.send(topic, "a", "ordered")
    driver.commit()


def error_of(action):
    with pytest.raises(ClientError) as raised:
        action()
    return str(raised.value)


@each_library
@pytest.mark.scenario("TLS with SCRAM")
def test_a_transaction_commits_over_tls_with_scram(start_driver, broker, observer):
    topic, user = observer.create_topic(), create_user(observer, EVERY_RIGHT)
    driver = start_driver(broker.bootstrap)
    driver.log_in(user, PASSWORD)

    commit_one(driver, topic)

    driver.assign(topic, COMMITTED)
    assert driver.poll() == observer.read(topic) == [(0, "a", "ordered")]


@each_library
@pytest.mark.scenario("wrong password")
def test_a_wrong_password_gets_the_same_error(client, start_driver, broker, observer):
    driver, user = start_driver(broker.bootstrap), create_user(observer, EVERY_RIGHT)

    def connect():
        driver.log_in(user, "wrong")
        driver.init(unique("shop"))

    assert error_of(connect) == ERRORS[client.name].password


@each_library
@pytest.mark.scenario("missing permission")
@pytest.mark.parametrize("resource", ["topic", "transactional_id"])
def test_a_missing_permission_gets_the_same_error(client, start_driver, broker, observer, resource):
    rights = EVERY_RIGHT | {ResourceType[resource.upper()]: AclOperation.DESCRIBE}
    topic, user = observer.create_topic(), create_user(observer, rights)
    driver = start_driver(broker.bootstrap)
    driver.log_in(user, PASSWORD)

    assert error_of(lambda: commit_one(driver, topic)) == getattr(ERRORS[client.name], resource)
    assert observer.end_offsets(topic) == {0: 0}


@each_library
def test_the_client_certificate_is_read(start_driver, ktrial, tls_dir):
    server = ktrial("--tls", tls_dir, "--set", "ssl.client.auth=required", "--topic", "orders")

    commit_one(start_driver(server.bootstrap), "orders")

    assert len(server.control("/topics/orders/records")["records"]) == 1


@each_library
@pytest.mark.full
def test_a_transaction_outlives_a_session(start_driver, ktrial, tls_dir):
    lifetime = ("--set", "connections.max.reauth.ms=3000")
    server = ktrial(*ktrial_flags(tls_dir), *lifetime, "--topic", "orders")
    driver = start_driver(server.bootstrap)
    driver.log_in(ADMIN, PASSWORD)
    driver.init(unique("shop"))
    driver.begin()
    driver.send("orders", "a", "ordered")
    sent = 1

    ends_at = server.control("/state")["now_ms"] + 3000
    for _ in until(lambda: server.control("/state")["now_ms"] > ends_at, "the session's end"):
        driver.send("orders", "a", "ordered")
        sent += 1
    driver.commit()

    assert len(server.control("/topics/orders/records")["records"]) == sent


def first_error(settings):
    errors = []
    producer = Producer(settings | {"error_cb": errors.append})
    for _ in until(lambda: errors, "an error"):
        producer.poll(0.1)
    return errors[0]


@pytest.mark.parametrize(
    ("mechanism", "message"),
    [
        ("PLAIN", "Authentication failed: Invalid username or password"),
        ("SCRAM-SHA-256", "due to invalid credentials with SASL mechanism SCRAM-SHA-256"),
    ],
)
def test_an_unknown_user_gets_the_same_message(broker, mechanism, message):
    error = first_error(broker.settings(mechanism, "nobody"))

    assert error.code() == KafkaError._AUTHENTICATION
    assert message in error.str()


def test_an_unsigned_token_logs_in(broker):
    token = {"enable.sasl.oauthbearer.unsecure.jwt": True}
    token |= {"sasl.oauthbearer.config": f"principal={ADMIN}"}

    with AdminClient(broker.settings("OAUTHBEARER", "", "") | token) as admin:
        assert len(admin.list_topics(timeout=DEADLINE_S).brokers) == 1


def test_a_deleted_credential_is_refused_and_the_other_stays(broker, observer):
    user = create_user(observer, {})
    deletion = UserScramCredentialDeletion(user, ScramMechanism.SCRAM_SHA_256)

    observer.admin.alter_user_scram_credentials([deletion])[user].result(DEADLINE_S)

    observer.create_topic()
    described = observer.admin.describe_user_scram_credentials([user])[user].result(DEADLINE_S)
    left = [(info.mechanism, info.iterations) for info in described.scram_credential_infos]
    assert left == [(ScramMechanism.SCRAM_SHA_512, 4096)]
    assert first_error(broker.settings("SCRAM-SHA-256", user)).code() == KafkaError._AUTHENTICATION


def test_the_rust_client_logs_in(broker, observer):
    topic, user = observer.create_topic(), create_user(observer, EVERY_RIGHT)
    with Driver(builds.rust("ktrial-interop-driver"), broker.bootstrap) as driver:
        driver.use_tls(broker.tls_dir)
        driver.log_in(user, "wrong")
        with pytest.raises(ClientError, match="SASL_AUTHENTICATION_FAILED"):
            driver.assign(topic, COMMITTED)

        driver.log_in(user, PASSWORD)
        driver.assign(topic, COMMITTED)
        observer.write(topic, [("a", "ordered")])
        assert driver.poll() == [(0, "a", "ordered")]


@pytest.mark.full
def test_java_also_reads_the_authority_as_pem(ktrial, tls_dir, tmp_path):
    server = ktrial("--tls", tls_dir, "--topic", "orders")
    settings = tmp_path / "client.properties"
    settings.write_text(
        f"security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location={tls_dir}/ca.pem"
    )

    topics = output_of(
        *(KAFKA_SH, "tool", "org.apache.kafka.tools.TopicCommand", "--list"),
        *("--bootstrap-server", server.bootstrap, "--command-config", settings),
    )

    assert "orders" in topics.split()


KEY_PASSWORD = "ssl.key.password=battery-staple"


def secure_worker(password):
    settings = (
        '"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-256", '
        f'"sasl.username": "alice", "sasl.password": "{password}", '
        '"ssl.ca.location": os.environ["KTRIAL_TLS_DIR"] + "/ca.pem", '
    )
    return edited("python/at_least_once", "kafka = {", "kafka = {" + settings)()


def explore_securely(worker, tls_dir):
    security = (f"--tls={tls_dir}", f"--user=alice:{PASSWORD}", f"--set={KEY_PASSWORD}")
    fault = "--only=kill_before:OffsetCommit:1"
    return explore(worker, *security, "--exactly-once=orders:invoices", fault, records=2)


@pytest.mark.full
def test_explore_finds_a_secure_workers_bug_and_keeps_its_password(tls_dir):
    explored = explore_securely(secure_worker(PASSWORD), tls_dir)

    assert "duplicated" in explored.violations
    assert "${PASSWORD_1:?}" in explored.text
    assert "${PASSWORD_2:?}" in explored.text
    for secret in (PASSWORD, "battery-staple"):
        assert secret not in explored.text + json.dumps(explored.report)


@pytest.mark.full
def test_explore_names_a_wrong_password(tls_dir):
    explored = explore_securely(secure_worker("wrong"), tls_dir)

    assert explored.status == 3
    assert "credentials were refused" in explored.warnings["security_mismatch"]["summary"]
