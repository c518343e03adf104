"""`[kafka]`: the cluster, and the names that trailcast uses on it."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, StringConstraints, field_validator, model_validator
from pydantic_settings import NoDecode

from trailcast.schemas.settings.section import Section

TopicName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9._-]{1,200}$")]
CommaSeparated = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)


class KafkaSettings(Section):
    broker: str = "localhost:9092"
    """One or more `HOST:PORT`, separated by commas."""
    inputs: Annotated[tuple[TopicName, ...], NoDecode, CommaSeparated] = Field(default=("clicks",), min_length=1)
    """The topics that hold the events: a list, or names separated by commas."""
    prefix: TopicName = "trailcast"
    """Starts the name of every topic, group and transactional id that trailcast owns."""
    shards: int | None = Field(default=None, ge=1, le=1024)
    """How many parts the users are split into, and so the most workers that can share them. It is fixed when the
    topics are created. By default, the partition count of the first input topic, or 6 if that does not exist yet."""
    replication_factor: int | None = Field(default=None, ge=1)
    """The copies of each new topic. By default 3, or the number of brokers if that is smaller."""
    retention_days: float = Field(default=7, gt=0, le=36500)
    """How long new topics, other than the changelogs, keep a record."""
    connect_timeout_seconds: float = Field(default=10, gt=0)
    """How long a command tries to reach the cluster when it starts."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """Whether connections use TLS, SASL or both."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """How the user name and password are checked."""
    username: str | None = None
    """The SASL user."""
    password: SecretStr | None = None
    """The SASL password. Prefer `TRAILCAST_KAFKA_PASSWORD` to a file."""
    ca_file: Path | None = None
    """The authorities that may sign the brokers' certificates, as PEM. By default, the system's."""
    cert_file: Path | None = None
    """The client's certificate, as PEM, for a cluster that asks for one."""
    key_file: Path | None = None
    """Its private key, unless that is in `cert_file`."""
    key_password: SecretStr | None = None
    """The password of that key, if it is encrypted."""

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.broker.split(",")]

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @field_validator("broker")
    @classmethod
    def _hosts_and_ports(cls, broker: str) -> str:
        for server in broker.split(","):
            host, _, port = server.strip().rpartition(":")
            if not (host and port.isdecimal() and 0 < int(port) < 65536) or "/" in host or "@" in host:
                raise ValueError("expected HOST:PORT, or several separated by commas")
        return broker

    @field_validator("inputs")
    @classmethod
    def _each_once(cls, inputs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(inputs))

    @model_validator(mode="after")
    def _security_is_consistent(self) -> Self:
        """Credentials that the protocol would ignore mean that the user expects protection they do not have."""
        if self.uses_sasl and not (self.username and self.password):
            raise ValueError(f"{self.security_protocol} needs a username and a password")
        if not self.uses_sasl and (self.username or self.password):
            raise ValueError("a username or password needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        if not self.uses_tls and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need security_protocol SSL or SASL_SSL")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self
