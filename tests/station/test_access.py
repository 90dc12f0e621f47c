"""Who may call, and how much."""

import base64
from contextlib import closing

import pytest
from station.links.standins import until

from flawspot.api.serve import start_station
from flawspot.errors import FlawspotError

TOKEN = "0123456789abcdef"


def test_other_sites_can_neither_read_nor_change(serve, photos):
    client = serve()
    assert client.url.startswith("http://127.0.0.1:")
    for headers in [
        {"Host": "other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
    ]:
        assert client.request("GET", "/records", headers=headers)[0] == 403
        assert client.request("POST", "/inspect", photos.good, headers)[0] == 403
        assert client.request("PUT", "/master", {"next": True}, headers)[0] == 403
    status = client.get("/status")
    assert (status["latest"], status["master_next"]) == (None, False)
    assert [client.request("GET", path)[0] for path in ("/docs", "/redoc")] == [404, 404]


def test_with_a_token_every_route_needs_it(serve, monkeypatch):
    monkeypatch.setenv("FLAWSPOT_TOKEN", TOKEN)
    client = serve()
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    paths = client.request("GET", "/openapi.json", headers=bearer)[1]["paths"]
    routes = [(method.upper(), path) for path in paths for method in paths[path]]
    assert {("POST", "/inspect"), ("GET", "/records/{id}"), ("GET", "/health")} < set(routes)
    for method, path in [*routes, ("GET", "/")]:
        assert client.request(method, path)[0] == 401
    for wrong in (f"Bearer {TOKEN[:-1]}", "Bearer é", "Basic é", "Basic ", TOKEN):
        assert client.request("GET", "/health", headers={"Authorization": wrong})[0] == 401
    basic = {"Authorization": "Basic " + base64.b64encode(f"any:{TOKEN}".encode()).decode()}
    assert client.request("GET", "/health", headers={**basic, "Host": "line-3:8600"})[0] == 200
    assert client.request("GET", "/health", headers={**basic, "Origin": "http://other"})[0] == 403


def test_bodies_and_the_queue_are_bounded(serve, photos):
    client = serve("http = { most_megabytes = 0.5, queue = 2 }")
    large = bytes(8_000_000)
    assert client.request("POST", "/inspect", large, {"Connection": "close"})[0] == 413
    assert "more than 500,000 bytes" in client.get("/status")["latest"]["reasons"][0]["message"]
    assert client.request("POST", "/inspect", iter([large]))[0] == 413
    assert client.request("POST", "/inspect", headers={"Content-Length": str(10**12)})[0] == 413

    def queued(number):
        return f"flawspot_queued {number}.0" in client.get("/metrics").decode()

    with closing(client.connect()) as first, closing(client.connect()) as second:
        for slow in (first, second):
            slow.request("POST", "/inspect", photos.good[:9], {"Content-Length": len(photos.good)})
        until(lambda: queued(2))
        assert client.request("POST", "/inspect", photos.good)[0] == 503
        assert client.health()["ok"]
        assert "are waiting" in client.get("/status")["latest"]["reasons"][0]["message"]
        first.send(photos.good[9:])
        assert first.getresponse().status == 200
    until(lambda: queued(0))
    assert [record["verdict"] for record in client.get("/records")] == ["OK"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('http.host = "0.0.0.0"', "station.toml: http.host: listening on 0.0.0.0 needs a token"),
        ('http.token = "short"', "http.token: needs 16 or more"),
        ('http.token = ""', "http.token: needs 16 or more"),
        ("records.keep_day = 3", "station.toml: records.keep_day: unknown key"),
        ("records.keep_days = 0", "keep_days: Input should be greater than 0"),
        ('shifts.starts = ["06:10"]', "06:10 is not a time on a quarter of an hour"),
        ('folders.a.path = "."', "would judge its own pictures"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(serve, records, settings, message):
    with pytest.raises(FlawspotError, match=message):
        serve(settings)
    assert not records.exists()


def test_a_second_station_shares_neither_port_nor_records(serve, recipe, records, tmp_path):
    client = serve()
    for options, message in [
        (
            {"port": client.connect().port, "records": tmp_path / "new"},
            "choose another with --port",
        ),
        ({"records": records}, "another station keeps its records here"),
        ({"records": ""}, "is empty"),
        ({"recipes": [recipe, tmp_path / "old/panel.toml"]}, "two recipes would be named 'panel'"),
    ]:
        with (
            pytest.raises(FlawspotError, match=message),
            start_station(**{"recipes": recipe, "port": 0, **options}),
        ):
            pass
    assert client.health()["ok"]
