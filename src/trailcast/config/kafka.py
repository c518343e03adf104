"""`[kafka]`: the cluster, and the names that trailcast uses on it."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import BeforeValidator, Field, HttpUrl, SecretStr, StringConstraints, field_validator, model_validator
from pydantic_settings import NoDecode

from trailcast.config.section import Section

TopicName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9._-]{1,200}$")]
CommaSeparated = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)
_REGISTRY_URL = re.compile(r"https?://([^/?#@\[\]\s]+@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[^?#@\s]*)?", re.ASCII)


class KafkaSettings(Section):
    broker: str = "localhost:9092"
    """One or more `HOST:PORT`, separated by commas."""
    inputs: Annotated[tuple[TopicName, ...], NoDecode, CommaSeparated] = Field(default=("clicks",), min_length=1)
    """The topics that hold the events: a list, or names separated by commas."""
    catalogue: TopicName | None = None
    """The compacted topic that lists the site's items, and says which of them are available."""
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
    request_timeout_seconds: float = Field(default=5, ge=2, le=40)
    """How long a broker may take to answer before a client turns to the others. Raise it on a slow link."""
    internal_compression: Literal["none", "gzip", "lz4", "snappy", "zstd"] = "snappy"
    """How the brokers compress the inbox and the changelogs. With `none` they keep what they are sent, which suits
    Event Hubs."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """Whether connections use TLS, SASL or both."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    """How a client logs in: by user name and password, or by a token."""
    username: str | None = None
    """The SASL user."""
    password: SecretStr | None = None
    """The SASL password. Prefer `TRAILCAST_KAFKA_PASSWORD` to a file."""
    oauth_token_url: HttpUrl | None = None
    """The identity provider's token endpoint, for OAuth's client credentials grant."""
    oauth_client_id: str | None = None
    """trailcast's id at that provider."""
    oauth_client_secret: SecretStr | None = None
    """Its secret. Prefer `TRAILCAST_KAFKA_OAUTH_CLIENT_SECRET` to a file."""
    oauth_parameters: dict[str, str] = Field(default_factory=dict)
    """Further fields of the request for a token, such as `scope` or `audience`."""
    oauth_extensions: dict[str, str] = Field(default_factory=dict)
    """SASL extensions to send with the token, such as Confluent Cloud's `logicalCluster` and `identityPoolId`."""
    oauth_token_provider: Annotated[str, StringConstraints(pattern=r"^[\w.]+:[\w.]+$")] | None = None
    """In place of a token endpoint: a function, as `module:name`, that returns a token and its expiry since the
    epoch. It is called with `oauth_parameters` as keywords."""
    ca_file: Path | None = None
    """The authorities that may sign the brokers' certificates, as PEM. By default, the system's."""
    cert_file: Path | None = None
    """The client's certificate, as PEM, for a cluster that asks for one."""
    key_file: Path | None = None
    """Its private key, unless that is in `cert_file`."""
    key_password: SecretStr | None = None
    """The password of that key, if it is encrypted."""
    schema_registry: SecretStr | None = None
    """The URL of a Confluent-compatible [schema registry](schema-registry.md), or several separated by commas."""
    schema_registry_username: str | None = None
    """The user or API key for the registry's basic authentication. The URL may hold `user:password@` instead."""
    schema_registry_password: SecretStr | None = None
    """Its password or secret. Prefer `TRAILCAST_KAFKA_SCHEMA_REGISTRY_PASSWORD` to a file."""
    schema_registry_token: SecretStr | None = None
    """A fixed bearer token for the registry."""
    schema_registry_oauth: bool = False
    """Whether to send the registry the OAuth tokens that the brokers get."""
    schema_registry_cluster: str = ""
    """The registry's logical cluster, which Confluent Cloud needs beside a token."""
    schema_registry_ca_file: Path | None = None
    """The authorities that may sign the registry's certificate, as PEM. By default, the system's."""
    schema_registry_cert_file: Path | None = None
    """The client's certificate, as PEM, for a registry that asks for one."""
    schema_registry_key_file: Path | None = None
    """Its private key, unless that is in `schema_registry_cert_file`."""
    schema_registry_key_password: SecretStr | None = None
    """The password of that key, if it is encrypted."""
    stop_without_schema_registry: bool = True
    """Whether a worker that has no registry exits at 100 Avro or Protobuf records in a row, rather than reject them."""

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.broker.split(",")]

    @property
    def registry_urls(self) -> list[SplitResult]:
        """The schema registry's URLs, which may hold a password."""
        urls = self.schema_registry.get_secret_value().split(",") if self.schema_registry else []
        return [urlsplit(url.strip()) for url in urls]

    @property
    def site_topics(self) -> tuple[str, ...]:
        """The topics that the site writes and trailcast only reads."""
        return (*self.inputs, self.catalogue) if self.catalogue else self.inputs

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_oauth(self) -> bool:
        return self.uses_sasl and self.sasl_mechanism == "OAUTHBEARER"

    @field_validator("broker")
    @classmethod
    def _hosts_and_ports(cls, broker: str) -> str:
        for server in broker.split(","):
            host, _, port = server.strip().rpartition(":")
            if not (host and port.isdecimal() and 0 < int(port) < 65536) or "/" in host or "@" in host:
                raise ValueError("expected HOST:PORT, or several separated by commas")
        return broker

    @field_validator("schema_registry")
    @classmethod
    def _web_addresses(cls, urls: SecretStr | None) -> SecretStr | None:
        if urls and not all(_REGISTRY_URL.fullmatch(url.strip()) for url in urls.get_secret_value().split(",")):
            raise ValueError("expected http(s)://HOST:PORT, or several separated by commas; percent-encode a password")
        return urls

    @field_validator("inputs")
    @classmethod
    def _each_once(cls, inputs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(inputs))

    @model_validator(mode="after")
    def _catalogue_is_no_input(self) -> Self:
        if self.catalogue in self.inputs:
            raise ValueError(f"{self.catalogue} is in inputs, so it cannot be the catalogue too")
        return self

    @model_validator(mode="after")
    def _security_is_consistent(self) -> Self:
        """Credentials that the protocol would ignore mean that the user expects protection they do not have."""
        if self.uses_sasl and not self.uses_oauth and not (self.username and self.password):
            raise ValueError(f"{self.security_protocol} needs a username and a password")
        if not self.uses_sasl and (self.username or self.password):
            raise ValueError("a username or password needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        if not self.uses_tls and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need security_protocol SSL or SASL_SSL")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    @model_validator(mode="after")
    def _oauth_is_consistent(self) -> Self:
        endpoint = (url := self.oauth_token_url, self.oauth_client_id, self.oauth_client_secret)
        if not self.uses_oauth:
            if any(endpoint) or self.oauth_token_provider:
                raise ValueError("the oauth settings need sasl_mechanism OAUTHBEARER and a SASL security_protocol")
        elif self.username or self.password:
            raise ValueError("OAUTHBEARER takes oauth_client_id and oauth_client_secret, not a username or password")
        elif any(endpoint) if self.oauth_token_provider else not all(endpoint):
            raise ValueError(
                "OAUTHBEARER needs either oauth_token_provider, or oauth_token_url with oauth_client_id and "
                "oauth_client_secret"
            )
        if url and url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
            raise ValueError("oauth_token_url must be https, or the secret would travel in the clear")
        return self

    @model_validator(mode="after")
    def _registry_login_is_consistent(self) -> Self:
        urls, user = self.registry_urls, self.schema_registry_username
        in_url = any(url.username for url in urls)
        if sum(map(bool, (in_url, user, self.schema_registry_token, self.schema_registry_oauth))) > 1:
            raise ValueError("give the schema registry one login: in its URL, a username, a token or OAuth")
        if bool(user) != bool(self.schema_registry_password):
            raise ValueError("schema_registry_username and schema_registry_password need each other")
        if self.schema_registry_oauth and not self.uses_oauth:
            raise ValueError("schema_registry_oauth needs sasl_mechanism OAUTHBEARER and its oauth settings")
        has_tls_files = self.schema_registry_ca_file or self.schema_registry_cert_file
        if has_tls_files and any(url.scheme != "https" for url in urls):
            raise ValueError("schema_registry_ca_file and schema_registry_cert_file need an https schema_registry")
        if (self.schema_registry_key_file or self.schema_registry_key_password) and not self.schema_registry_cert_file:
            raise ValueError("the schema registry's key needs schema_registry_cert_file")
        return self
