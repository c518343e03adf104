"""Carries a person's interests from the device that they left to the one that they have come to."""

from trailcast.kernels.arrays import Record
from trailcast.models.drift import evidence, tally
from trailcast.models.drift.interests import attention_by_topic


def merge(user: Record, other: Record, takes_other: bool) -> None:
    """Go on from one of the two histories, whole, so that its score holds and its last alert is not repeated.

    The other only adds to the lasting interests. Joining their steps end to end would look just like a splice.
    """
    own = user.copy()
    kept, given_up = (other, own) if takes_other else (own, other)
    for field in user.dtype.names:
        user[field] = kept[field]
    user["pause"], user["quiet_until"] = own["pause"], max(own["quiet_until"], other["quiet_until"])
    user["background"] = kept["background"] + given_up["background"] * (kept["background"] == 0)
    for tag in filter(None, given_up["purchases"][::-1].tolist()):
        evidence.add_purchase(user["purchases"], tag)
    # Histories with the same lot are copies from an earlier move, so the one that is kept has seen the other's steps.
    if given_up["lot"] != kept["lot"] and given_up["kind"] == kept["kind"]:
        for topic, attention in attention_by_topic(given_up):
            user["lasting_total"] += attention
            if topic:
                tally.add(user["lasting_topics"], user["lasting_weights"], topic, attention)
