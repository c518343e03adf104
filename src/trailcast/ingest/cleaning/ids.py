"""Reads the ids of each event and its visitor, and hashes the IP addresses that serve as ids."""

import secrets
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.addresses import parsed_address
from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.placeholders import placeholder_words, without_templates
from trailcast.ingest.cleaning.text import Distinct, as_mask, first_filled, is_missing, only
from trailcast.ingest.verdicts import Mask, Reject

_MISSING_USER = Reject("missing_user", "user_id and anonymous_id are missing, or placeholders such as 'undefined'")
_ROUNDED_ID = Reject("unreadable", "the id has lost digits, as in a spreadsheet's 1.2E+15, and would merge people")
_ROUNDED = r"^\d([.,]\d+)?E\+\d\d$"
_MAY_BE_AN_ADDRESS = r"^\d+\.\d+\.\d+\.\d+(:\d+)?$|:.*:"
_DEVICE_PREFIX = "$device:"


def new_id_key() -> bytes:
    """Make a random key for `Decoder`. Store it with the state, so that an IP address always gives the same id."""
    return secrets.token_bytes(32)


class IdReader:
    def __init__(self, settings: InputSettings, id_key: bytes | None) -> None:
        secret = settings.id_secret.get_secret_value().encode() if settings.id_secret else id_key or new_id_key()
        self._key = blake2b(secret).digest()
        self._placeholders = placeholder_words(settings.placeholder_ids)

    def read(self, fields: Fields, addresses: pa.Array | None, agents: pa.Array | None) -> dict[str, pa.Array | None]:
        ids = {name: whole_ids(self._id(fields, name)) for name in ("user_id", "anonymous_id")}
        ids |= {name: self._id(fields, name, not fields.format.free_form) for name in ("session_id", "event_id")}
        if (either := whole_ids(self._id(fields, "distinct_id"))) is not None:
            ids |= _with_distinct_id(either, ids, fields)
        if (cookie := self._id(fields, "cookie_id")) is not None:
            # Only a browser keeps a collector's cookie. Any other tracker gets a new one with each request.
            is_needed = ~fields.says("from_browser", False) | is_missing(ids["user_id"], fields.rows)
            ids["anonymous_id"] = first_filled(ids["anonymous_id"], only(is_needed, cookie))
        if fields.format.ids_may_be_addresses:
            ids |= {name: self._hide_addresses(ids[name]) for name in ("user_id", "anonymous_id")}
        if fields.format.ids_from_addresses:
            nobody = is_missing(first_filled(ids["anonymous_id"], ids["user_id"]), fields.rows)
            by_address = self._from_addresses(only(nobody, addresses), agents)
            ids["anonymous_id"] = first_filled(ids["anonymous_id"], by_address)
        visitor = ids["visitor"] = first_filled(ids["anonymous_id"], ids["user_id"])
        if visitor is None or visitor.null_count:
            fields.verdicts.give(_MISSING_USER, is_missing(visitor, fields.rows))
        if visitor is not None:
            fields.verdicts.give(_ROUNDED_ID, are_rounded(visitor))
        return ids

    def _id(self, fields: Fields, name: str, strict: bool = True) -> pa.Array | None:
        return without_templates(fields.text(name, self._placeholders, strict=strict))

    def _from_addresses(self, addresses: pa.Array | None, agents: pa.Array | None) -> pa.Array | None:
        if addresses is None:
            return None
        if agents is not None:  # tells apart some of the people behind one router
            addresses = pc.coalesce(pc.binary_join_element_wise(addresses, agents, " "), addresses)
        return Distinct(addresses, lambda address: address and self._hashed(address)).text()

    def _hide_addresses(self, ids: pa.Array | None) -> pa.Array | None:
        if ids is None or not pc.match_substring_regex(ids, _MAY_BE_AN_ADDRESS).true_count:
            return ids
        return Distinct(ids, lambda id: self._hashed(str(ip)) if (ip := id and parsed_address(id)) else id).text()

    def _hashed(self, text: str) -> str:
        return "ip-" + blake2b(text.encode(), key=self._key, digest_size=10).hexdigest()


def _with_distinct_id(either: pa.Array, ids: dict[str, pa.Array | None], fields: Fields) -> dict[str, pa.Array | None]:
    """PostHog's and Mixpanel's `distinct_id` is the device's until the visitor is identified, and then the user's."""
    is_anonymous = as_mask(pc.starts_with(either, _DEVICE_PREFIX).fill_null(False)) | fields.says("identified", False)
    if ids["anonymous_id"] is not None:
        is_anonymous |= as_mask(pc.equal(either, ids["anonymous_id"]).fill_null(False))
    device = only(is_anonymous, pc.replace_substring(either, _DEVICE_PREFIX, ""))
    return {
        "user_id": first_filled(ids["user_id"], only(~is_anonymous, either)),
        "anonymous_id": first_filled(ids["anonymous_id"], device),
    }


def whole_ids(ids: pa.Array | None) -> pa.Array | None:
    """Strip `.0` from numeric ids, since a data frame writes 7 as `7.0` in a column that has gaps."""
    if ids is None or b".0" not in bytes(ids.buffers()[2] or b""):
        return ids
    return pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1")


def are_rounded(ids: pa.Array) -> Mask:
    """Flag the ids that a spreadsheet has shortened, as to `1.2E+15`."""
    if b"E+" not in bytes(ids.buffers()[2] or b""):
        return np.zeros(len(ids), bool)
    return as_mask(pc.match_substring_regex(ids, _ROUNDED).fill_null(False))
