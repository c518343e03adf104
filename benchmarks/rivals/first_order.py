"""All that the rival apps do: first-order counts, and one prediction for each event.

Each row keeps its best successors ready, so that an event costs the same whatever the number of actions.
"""

from typing import Any

TOP = 5
EMPTY_ROW = {"total": 0, "best": []}


def visitor_of(event: dict[str, Any]) -> str:
    return event.get("user_id") or event["anonymousId"]


def action_of(event: dict[str, Any]) -> str:
    return event.get("action") or event["properties"]["path"]


def promoted(row: dict[str, Any], action: str, count: int) -> dict[str, Any]:
    """The row, after `action` has followed it for the `count`th time."""
    best = [entry for entry in row["best"] if entry[1] != action]
    return {"total": row["total"] + 1, "best": sorted([*best, [count, action]], reverse=True)[:TOP]}


def prediction(user: str, action: str, row: dict[str, Any]) -> dict[str, Any]:
    best = [{"action": successor, "probability": count / row["total"]} for count, successor in row["best"]]
    return {"user_id": user, "action": action, "next": best}
