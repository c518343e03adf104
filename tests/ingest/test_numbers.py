import pytest
from pydantic import ValidationError

from tests.input_support import event_of, ga4, native, segment, snowplow
from trailcast.config.input import InputSettings


@pytest.mark.parametrize(
    "record",
    [
        native(basket="-1,234.5"),
        segment(properties={"basket": -1234.5}),
        segment(context={"traits": {"basket": -1234.5}}),
        {"event": "a", "distinct_id": "ann", "properties": {"basket": -1234.5}},
        {"event_type": "a", "device_id": "ann", "event_properties": {"basket": -1234.5}},
        ga4("a", event_params=[{"key": "basket", "value": {"double_value": -1234.5}}]),
        snowplow(basket=-1234.5),
    ],
)
def test_a_number_of_the_sites_own_is_read_in_every_format(record):
    assert event_of(record, numbers=["basket"])["number:basket"] == -1234.5


@pytest.mark.parametrize("odd", ["many", "-", "--1", [1], True, None])
def test_what_is_no_number_is_unknown_and_does_not_reject_its_event(odd):
    assert event_of(native(basket=odd), numbers=["basket"])["number:basket"] is None


@pytest.mark.parametrize("names", [["age"], ["plan"], ["a", "a"], list("abcde")])
def test_numbers_need_names_of_their_own_and_are_few(names):
    with pytest.raises(ValidationError, match="numbers"):
        InputSettings(numbers=names, contexts=["plan"])
