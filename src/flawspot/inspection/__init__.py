"""From detections to a verdict."""
