"""The short names by which reasons are counted and searched, such as `dent` or `S07 missing`."""

from flawspot.inspection.verdict import Reason


def unjudged(cause: str, message: object) -> Reason:
    """An ERROR that comes from the station, and not from the recipe."""
    return Reason("image", str(message), label=cause)


def cause_of(reason: Reason) -> str:
    match reason.kind:
        case "pose":
            return "part not found"
        case "image" | "defect":
            return reason.label or "unfit image"
        case _:
            return f"{reason.name or reason.label} {reason.kind}"
