package mqtt_test

import (
	"testing"

	"github.com/eclipse/paho.golang/packets"
)

func TestNothingIsStoredAfterARefusedNumberedPublish(t *testing.T) {
	s := newSite(t, "channels: {channel: {durables: {small: {match: {_dest: f}, max_messages: 1, when_full: refuse}}}}")
	reader := s.connect("reader")
	reader.subscribe("t", 1)
	s.connect("writer").publish("f", "4", "callsign-seq", "4")
	for _, c := range []struct {
		refused *packets.Publish
		reason  byte
	}{
		{message("f", "5", 1, 5, "callsign-seq", "5"), 0x97},
		{message("f", "5", 2, 5, "callsign-seq", "5"), 0x97},
		{message("t", "5", 1, 5, "callsign-delay", "soon", "callsign-seq", "5"), 0x83},
		{message("t", "5", 1, 5, "callsign-seq", "5", "callsign-seq", "9"), 0x83},
		{message("t", "5", 1, 5, "callsign-delay", "0s", "callsign-delay", "1h", "callsign-seq", "5"), 0x83},
	} {
		for range 2 { // as a library sends them again if it has missed the answers
			writer := s.connect("writer")
			equal(t, writer.connack.Properties.User, user("callsign-last-seq", "4").User)
			writer.send(c.refused, message("t", "6", c.refused.QoS, 6, "callsign-seq", "6"), message("t", "no number", 1, 7))
			if c.refused.QoS == 1 {
				writer.expectPuback(5, c.reason)
			} else {
				equal(t, next[*packets.Pubrec](writer).ReasonCode, c.reason)
			}
			writer.expectDisconnect(c.reason)
		}
	}
	s.connect("writer").publish("t", "5 at last", "callsign-seq", "5")
	reader.receive("5 at last")
}
