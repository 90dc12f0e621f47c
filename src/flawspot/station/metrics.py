"""The figures that Prometheus collects."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "flawspot", registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, "flawspot", registry=registry)

        self.parts = counter("parts", "Parts, without masters", "recipe", "verdict")
        self.causes = counter("causes", "Parts that showed a cause", "recipe", "cause")
        self.unrecorded = counter("unrecorded", "Parts that could not be recorded")
        self.refused = counter("refused", "Requests that found the queue full")
        self.seconds = Histogram(
            "flawspot_verdict_seconds",
            "From asking for the picture to a recorded verdict",
            registry=registry,
            buckets=_SECONDS,
        )
        self.queued = gauge("queued", "Requests under way")
        self.healthy = gauge("healthy", "1 while the station can judge parts")
        self.link_up = gauge("link_up", "1 while a link works", "link")
        self.held = gauge("held", "1 while a recipe waits for a master check", "recipe")
        self.drift = gauge("drift", "1 while a measure has drifted", "recipe", "measure")
        self.free_bytes = gauge("disk_free_bytes", "Room left for records")
