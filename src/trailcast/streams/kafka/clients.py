"""The same address and credentials for each client library, and their failures as one clear line."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from kafka import KafkaAdminClient
from kafka.errors import (
    AuthorizationError,
    InvalidReceiveError,
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
)

from trailcast.errors import TrailcastError
from trailcast.schemas.settings.kafka import KafkaSettings

if TYPE_CHECKING:
    from faust.types.auth import CredentialsT

# kafka-python logs every retry, and at debug level its password. `explained` reports what matters instead.
LIBRARY_LOG = logging.getLogger("kafka")
LIBRARY_LOG.setLevel(logging.WARNING)
LIBRARY_LOG.propagate = False

_HOPELESS = (SaslAuthenticationFailedError, UnsupportedSaslMechanismError, InvalidReceiveError)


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
    retries = _RetryCause()
    LIBRARY_LOG.addHandler(retries)
    try:
        yield
    except KafkaError as error:
        cause = retries.cause if isinstance(error, KafkaTimeoutError) and retries.cause else error
        raise TrailcastError(_describe(cause, settings)) from None
    finally:
        LIBRARY_LOG.removeHandler(retries)


class _RetryCause(logging.Handler):
    """kafka-python retries its first connection whatever went wrong, then raises a timeout. Its log has the cause."""

    cause: KafkaError | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for error in record.args if record.name == "kafka.net.manager" and record.args else ():
            if isinstance(error, KafkaConnectionError):
                self.cause = error
            elif isinstance(error, _HOPELESS) and record.funcName == "_do_bootstrap":
                raise error  # ends the retries, and reaches whoever is waiting for the connection


def _describe(error: KafkaError, settings: KafkaSettings) -> str:
    cluster = f"Kafka at {settings.broker}"
    detail = " ".join(map(str, error.args)) or type(error).__name__
    login = f"the {settings.sasl_mechanism} login of {settings.username}"
    if isinstance(error, SaslAuthenticationFailedError):
        return f"{cluster} refused {login}: check the password"
    if settings.uses_sasl and detail == "socket disconnected":  # a refusal is lost if the close comes with it
        return f"{cluster} hung up on {login}: check the password, and security_protocol {settings.security_protocol}"
    if isinstance(error, AuthorizationError):
        return f"{cluster} denied access ({error}): `trailcast topics` lists the ACLs"
    if isinstance(error, InvalidReceiveError):
        return f"{cluster} does not speak security_protocol {settings.security_protocol}: does it expect TLS?"
    if isinstance(error, KafkaConnectionError | KafkaTimeoutError):
        return f"cannot reach {cluster} with security_protocol {settings.security_protocol}: {detail}"
    return f"{cluster}: {error}"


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
