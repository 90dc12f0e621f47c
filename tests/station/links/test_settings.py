import pytest
from pydantic import ValidationError
from station.links.standins import settings_from

from flawspot.errors import FlawspotError, describe_invalid

FOLDER = '[folders.in]\npath = "in"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (FOLDER + '[plc]\nhost = "0.0.0.0"', "plc: Modbus has no passwords"),
        (FOLDER + '[plc]\nhost = "::"', "needs the PLC's address"),
        (FOLDER + '[plc]\nhost = ""', "plc.host"),
        (FOLDER + '[plc]\nallowed = ["0.0.0.0/0"]', "would allow everyone"),
        (FOLDER + '[plc]\nallowed = ["192.168.0.300"]', "plc.allowed: '192.168.0.300'"),
        (FOLDER + "[plc]\ndedline = 1", "plc.dedline: unknown key"),
        (FOLDER + '[plc]\nsource = "top"', "plc.source: must be one of in"),
        (FOLDER + "[cameras.top]\nsource = 0\n[plc]", "must be one of top, in"),
        (FOLDER + "[cameras.in]\nsource = 0\nevery = 1", "the name 'in' is taken"),
        (FOLDER + "serial = '('", "not a regular expression"),
        (FOLDER + "serial = '.*'", "in parentheses"),
        ("[plc]", "needs a [cameras.NAME] or [folders.NAME]"),
        ("[cameras.top]\nsource = 0", "nothing triggers it"),
        ("[cameras.top]\nsource = true", "give a USB camera's number"),
        ('[cameras.top]\nsource = "http://camera/a.mjpg"', "an rtsp:// address"),
        ('[cameras.top]\nsource = "a.mp4"\nsize = [1, 2]', "size applies only to usb sources"),
        ('[mqtt]\ntopic = "line/#"', "cannot hold #"),
        ('[mqtt]\nhost = "mqtt://broker:1883"', "name or address alone"),
        ('[mqtt]\nca_file = "ca.pem"', "ca_file needs tls"),
    ],
)
def test_a_wrong_setting_is_named(text, said):
    with pytest.raises(ValidationError) as refusal:
        settings_from(text)
    assert said in describe_invalid(refusal.value)


def test_the_plc_is_served_on_loopback_unless_its_address_is_listed():
    assert settings_from(FOLDER + "[plc]").plc.host == "127.0.0.1"
    listed = settings_from(FOLDER + '[plc]\nhost = "0.0.0.0"\nallowed = ["192.168.0.0/28"]')
    assert listed.triggered == "in"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (FOLDER + 'recipe = "pannel"', "in: there is no recipe 'pannel', only panel"),
        (FOLDER + '[plc]\nrecipes = ["door"]', "plc: there is no recipe 'door'"),
        ('[mqtt]\ntls = true\nca_file = "ca.pem"', "ca.pem: not a usable certificate"),
        ("[cameras.top]\nsource = 0\nevery = 1\nproperties = {exposer = 1}", "'exposer' is not"),
    ],
)
def test_what_does_not_exist_stops_the_start(start, text, said):
    with pytest.raises(FlawspotError, match=said):
        start(text)
