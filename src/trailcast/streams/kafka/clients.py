"""The same address and credentials for each client library, and their failures as one clear line."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, KafkaTimeoutError, SaslAuthenticationFailedError

from trailcast.errors import TrailcastError
from trailcast.schemas.settings.kafka import KafkaSettings

if TYPE_CHECKING:
    from faust.types.auth import CredentialsT

# At debug level kafka-python logs its whole configuration, password included.
logging.getLogger("kafka").setLevel(logging.WARNING)


def aiokafka_options(settings: KafkaSettings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    options: dict[str, Any] = {
        "bootstrap_servers": settings.servers,
        "security_protocol": settings.security_protocol,
        "ssl_context": _tls_context(settings),
    }
    if settings.password:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = settings.password.get_secret_value()
    return options


def kafka_python_options(settings: KafkaSettings) -> dict[str, Any]:
    """Keyword arguments for any kafka-python client."""
    timeout_ms = int(settings.connect_timeout_seconds * 1000)
    return aiokafka_options(settings) | {"client_id": settings.prefix, "bootstrap_timeout_ms": timeout_ms}


def faust_credentials(settings: KafkaSettings) -> "CredentialsT | None":
    """Faust's `broker_credentials`. With SASL, it uses TLS only if the context is inside the credentials."""
    from faust.auth import SASLCredentials, SSLCredentials  # slow to import, and only workers need it

    context = _tls_context(settings)
    if settings.password:
        return SASLCredentials(
            username=settings.username,
            password=settings.password.get_secret_value(),
            mechanism=settings.sasl_mechanism,
            ssl_context=context,
        )
    return SSLCredentials(context) if context else None


@contextmanager
def admin_client(settings: KafkaSettings) -> Iterator[KafkaAdminClient]:
    with explained(settings), KafkaAdminClient(**kafka_python_options(settings)) as admin:
        yield admin


@contextmanager
def explained(settings: KafkaSettings) -> Iterator[None]:
    """Turn a failure of kafka-python into one line."""
    try:
        yield
    except SaslAuthenticationFailedError:
        raise TrailcastError(
            f"Kafka at {settings.broker} refused the {settings.sasl_mechanism} login of {settings.username}"
        ) from None
    except KafkaTimeoutError:
        raise TrailcastError(f"cannot reach Kafka at {settings.broker} by {settings.security_protocol}") from None
    except KafkaError as error:
        raise TrailcastError(f"Kafka at {settings.broker}: {error}") from None


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext | None:
    if not settings.uses_tls:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise TrailcastError(f"cannot use kafka.ca_file {settings.ca_file}: {error}") from None
    if settings.cert_file:
        password = settings.key_password.get_secret_value() if settings.key_password else ""  # None would prompt
        try:
            context.load_cert_chain(settings.cert_file, settings.key_file, password)
        except OSError as error:
            raise TrailcastError(f"cannot use kafka.cert_file {settings.cert_file} with its key: {error}") from None
    return context
