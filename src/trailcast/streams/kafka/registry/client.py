"""Fetches a schema and its references through confluent-kafka's client, and makes a codec of them."""

import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, SchemaRegistryError

from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.ingest.codecs.avro import AvroCodec
from trailcast.ingest.codecs.datums import SchemaError
from trailcast.ingest.codecs.framing import Codec
from trailcast.ingest.codecs.protobuf import ProtobufCodec
from trailcast.streams.kafka.client.tokens import token_source
from trailcast.streams.kafka.registry.protoc import descriptors_of

_NOT_FOUND = (40401, 40402, 40403)
"""The registry's codes for no such subject, version and schema. Any other 404 comes from a proxy or a wrong URL."""
_ADVICE = {401: "check the login", 403: "check that the login may read schemas", 404: "check the URL's path"}
_MAX_REFERENCES = 500


class RegistryClient:
    """Its calls block. They raise `SchemaError` if the answer is no, and `TrailcastError` if there is no answer."""

    def __init__(self, settings: KafkaSettings, keeps_zeros: bool) -> None:
        self._keeps_zeros = keeps_zeros
        urls = (url._replace(netloc=url.netloc.rpartition("@")[2]).geturl() for url in settings.registry_urls)
        self._address = ",".join(urls)
        options = {"url": self._address, "timeout": settings.request_timeout_seconds, "max.retries": 0}
        try:
            self._client = SchemaRegistryClient(options | _login(settings) | _tls(settings))
        except OSError as error:
            raise TrailcastError(f"cannot use the schema registry's CA file, certificate or key: {error}") from None

    def codec(self, name: int | UUID) -> Codec:
        schema = self._schema(name)
        match schema.schema_type or "AVRO":
            case "JSON":
                return bytes
            case "AVRO":
                return AvroCodec(schema.schema_str or "", list(self._references(schema).values()))
            case "PROTOBUF":
                schema = self._schema(name, "serialized")
                files = self._references(schema, "serialized") | {f"schema-{name}.proto": schema.schema_str or ""}
                return ProtobufCodec(descriptors_of(files), self._keeps_zeros)
        raise SchemaError(f"its type is {schema.schema_type}")

    def _schema(self, name: int | UUID, format: str | None = None) -> Schema:
        self._client.clear_caches()  # they would answer in whichever format was asked for first
        if isinstance(name, UUID):
            return self._ask("it", lambda: self._client.get_schema_by_guid(str(name), fmt=format))
        return self._ask("it", lambda: self._client.get_schema(name, fmt=format))

    def _references(self, schema: Schema, format: str | None = None) -> dict[str, str]:
        """Return all that a schema refers to, directly or not, by name. Each comes after those that it uses."""
        texts: dict[str, str] = {}
        seen = set()

        def visit(user: Schema) -> None:
            for each in user.references or ():
                if each.name not in seen:
                    seen.add(each.name)
                    if len(seen) > _MAX_REFERENCES:
                        raise SchemaError(f"it has over {_MAX_REFERENCES} references")
                    visit(used := self._referenced(each, format))
                    texts[each.name or ""] = used.schema_str or ""

        visit(schema)
        return texts

    def _referenced(self, reference: SchemaReference, format: str | None) -> Schema:
        subject, version = reference.subject or "", reference.version or 0
        return self._ask(
            f"its reference {reference.name}",
            lambda: self._client.get_version(subject, version, deleted=True, fmt=format).schema,
        )

    def _ask(self, what: str, request: Callable[[], Schema]) -> Schema:
        try:
            if (schema := request()).schema_str:
                return schema
            cause = "its answer holds no schema"
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                raise SchemaError(f"the registry does not have {what}") from None
            advice = _ADVICE.get(status := error.http_status_code)
            cause = f"it answers with status {status}" + (f"; {advice}" if advice else "")
        except Exception as error:  # the client passes on whatever its HTTP library or its JSON parser raises
            cause = _describe(error)
        raise TrailcastError(f"the schema registry at {self._address}: {cause}")


def _describe(error: BaseException) -> str:
    """Quote only the system's errors and our own, since the HTTP library's may hold a header, and so a token."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError | TrailcastError):
        cause = cause.__cause__ or cause.__context__
    return str(cause) if cause else f"it gives no usable answer ({type(error).__name__})"


def _login(settings: KafkaSettings) -> dict[str, Any]:
    if password := settings.schema_registry_password:
        return {"basic.auth.user.info": f"{settings.schema_registry_username}:{password.get_secret_value()}"}
    if url := next((url for url in settings.registry_urls if url.username), None):
        return {"basic.auth.user.info": unquote(f"{url.username}:{url.password or ''}")}
    if not (settings.schema_registry_token or settings.schema_registry_oauth):
        return {}

    def bearer_fields(_: object) -> dict[str, str]:
        fixed, pool = settings.schema_registry_token, settings.oauth_extensions.get("identityPoolId")
        token = fixed.get_secret_value().strip() if fixed else token_source(settings).token()
        fields = {"bearer.auth.token": token, "bearer.auth.logical.cluster": settings.schema_registry_cluster}
        return fields | ({"bearer.auth.identity.pool.id": pool} if pool else {})

    return {
        "bearer.auth.credentials.source": "CUSTOM",
        "bearer.auth.custom.provider.function": bearer_fields,
        "bearer.auth.custom.provider.config": {},
    }


def _tls(settings: KafkaSettings) -> dict[str, Any]:
    files = {
        "ssl.ca.location": settings.schema_registry_ca_file or ssl.get_default_verify_paths().cafile,
        "ssl.certificate.location": settings.schema_registry_cert_file,
        "ssl.key.location": settings.schema_registry_key_file,
    }
    options = {name: str(file) for name, file in files.items() if file}
    if settings.schema_registry_cert_file:
        password = settings.schema_registry_key_password
        options["ssl.key.password"] = password.get_secret_value() if password else ""  # None would prompt
    return options
