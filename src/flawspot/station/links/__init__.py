"""The station's links to the line: watched folders, cameras, the PLC and MQTT."""
