"""ktrial and Apache Kafka behind TLS and SASL, with one authority for both."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness import DEADLINE_S, builds
from harness.brokers import ktrial_binary, start_kafka
from harness.observer import Observer, unique
from harness.process import output_of

ADMIN = "admin"
PASSWORD = "correct-horse"

# Kafka's own requests to itself are anonymous.
_SHARED_SETTINGS = [
    "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    f"super.users=User:{ADMIN};User:ANONYMOUS",
]
_MODULES = "org.apache.kafka.common.security"


@dataclass(frozen=True)
class SecureBroker:
    bootstrap: str
    tls_dir: Path

    def settings(self, mechanism: str, user: str, password: str = PASSWORD) -> dict[str, str]:
        """What librdkafka needs in order to log in."""
        return {
            "bootstrap.servers": self.bootstrap,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.tls_dir / "ca.pem"),
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": password,
        }

    def observer(self) -> Observer:
        return Observer(self.bootstrap, self.settings("PLAIN", ADMIN))


def create_user(observer: Observer, allowed: dict[ResourceType, AclOperation]) -> str:
    """A user with `PASSWORD` for both SCRAM mechanisms, and rights on each resource of a type."""
    user = unique("user")
    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        info = ScramCredentialInfo(mechanism, 4096)
        upsertion = UserScramCredentialUpsertion(user, info, PASSWORD.encode())
        observer.admin.alter_user_scram_credentials([upsertion])[user].result(DEADLINE_S)
    for kind, operation in allowed.items():
        everything = (kind, "*", ResourcePatternType.LITERAL)
        acl = AclBinding(*everything, f"User:{user}", "*", operation, AclPermissionType.ALLOW)
        observer.admin.create_acls([acl])[acl].result(DEADLINE_S)
    # Kafka's brokers hear of changes in order, so one that has this topic knows the user.
    observer.create_topic()
    return user


def make_authority(folder: Path) -> None:
    output_of(ktrial_binary(), "run", "--tls", folder, "--", "true")


def ktrial_flags(tls_dir: Path) -> list[str]:
    return ["--tls", str(tls_dir), "--user", f"{ADMIN}:{PASSWORD}", *_set(_SHARED_SETTINGS)]


@contextmanager
def serve_secure_kafka(tls_dir: Path, scratch: Path) -> Iterator[str]:
    """Yields the address of a SASL_SSL listener. Kafka talks to itself over plain ones."""
    outside, inside, controller = _free_addresses(3)
    login = "listener.name.sasl_ssl.{}.sasl.jaas.config=" + _MODULES + ".{} required {};"
    own = [
        f"listeners=SASL_SSL://{outside},PLAINTEXT://{inside},CONTROLLER://{controller}",
        f"controller.quorum.voters=1@{controller}",
        "listener.security.protocol.map=SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={_broker_keystore(tls_dir, scratch)}",
        login.format("plain", "plain.PlainLoginModule", f'user_{ADMIN}="{PASSWORD}"'),
        login.format("scram-sha-256", "scram.ScramLoginModule", ""),
        login.format("scram-sha-512", "scram.ScramLoginModule", ""),
        login.format(
            "oauthbearer",
            "oauthbearer.OAuthBearerLoginModule",
            'unsecuredLoginStringClaim_sub="broker"',
        ),
    ]
    with start_kafka(*_set(own + _SHARED_SETTINGS)):
        yield outside


def _set(settings: list[str]) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


def _broker_keystore(tls_dir: Path, scratch: Path) -> Path:
    key, certificate, keystore = (scratch / name for name in ("key", "certificate", "keystore"))
    output_of(
        *(builds.system_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-noenc"),
        *("-CA", tls_dir / "ca.pem", "-CAkey", tls_dir / "ca.key", "-subj", "/CN=kafka"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
        *("-keyout", key, "-out", certificate),
    )
    keystore.write_text(key.read_text() + certificate.read_text())
    return keystore


def _free_addresses(count: int) -> list[str]:
    with ExitStack() as held:
        bound = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in bound]
