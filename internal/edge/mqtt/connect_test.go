package mqtt_test

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/server"
)

// connect311 is a CONNECT of MQTT 3.1.1 with a clean session, for the name a.
const connect311, accepted311 = raw("\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01a"), "\x20\x02\x00\x00"

func withWill(topic string) func(*packets.Connect) {
	return func(p *packets.Connect) {
		p.WillFlag, p.WillTopic, p.WillMessage, p.WillQOS = true, topic, []byte(p.ClientID), 1
	}
}

func TestARefusedConnectGetsItsReasonAndWhatFollowsItHasNoEffect(t *testing.T) {
	s := newSite(t, "")
	watcher := s.connect("watcher")
	watcher.subscribe("#", 1)
	for want, adjust := range map[byte]func(*packets.Connect){
		0x85: func(p *packets.Connect) { p.ClientID = strings.Repeat("n", 257) },
		0x8c: func(p *packets.Connect) { p.Properties.AuthMethod = "SCRAM-SHA-1" },
		0x83: func(p *packets.Connect) { p.Properties.User = user("callsign-match", "{}").User },
		0x90: withWill("a/#"),
		0x82: func(p *packets.Connect) { p.Properties.ReceiveMaximum = new(uint16(0)) },
	} {
		c := s.dial()
		c.send(connectPacket("a", adjust), message("t", "early", 1, 1))
		if connack := next[*packets.Connack](c); connack.ReasonCode != want || connack.Properties.ReasonString == "" {
			t.Errorf("want %#x with a reason string, got %v", want, connack)
		}
		equal(t, c.rest(), "")
	}
	s.connect("b").publish("t", "late")
	watcher.receive("late")

	for sent, want := range map[raw]string{
		"\x10\x0c\x00\x04MQTT\x04\x00\x00\x00\x00\x00": "\x20\x02\x00\x02", // no name, and not clean
		"\x10\x0c\x00\x04MQTT\x09\x02\x00\x00\x00\x00": "\x20\x02\x00\x01",
		"\x10\x0a\x00\x02hj\x04\x02\x00\x00\x00\x00":   "",
		"\x10\x0c\x00\x04MQTT\x04\x03\x00\x00\x00\x00": "", // 3.1.1 has no code for a malformed one
	} {
		c := s.dial()
		c.send(sent)
		equal(t, c.rest(), want)
	}

	huge := s.dial()
	huge.send(raw("\x10\xff\xff\xff\x7f\x00\x04MQTT\x05\x02\x00\x00"))
	equal(t, next[*packets.Connack](huge).ReasonCode, 0x95)
}

func TestTheClientIdentifierIsTheName(t *testing.T) {
	s := newSite(t, "")
	first := s.connect("desk")
	second := s.connect("desk")
	first.expectDisconnect(0x8e)
	s.native(callsign.Name("desk"))
	second.expectDisconnect(0x8e)

	a, b := s.connect("").connack.Properties.AssignedClientID, s.connect("").connack.Properties.AssignedClientID
	if !strings.HasPrefix(a, "callsign-mqtt-") || a == b || first.connack.Properties.AssignedClientID != "" {
		t.Errorf("assigned %q and %q", a, b)
	}
}

func TestUsersAreChecked(t *testing.T) {
	hash := testkit.Value(auth.HashPassword("secret", 4)).Text()
	s := newSite(t, "users: {ann: {password_hash: '"+hash+"'}, bob: {password_hash: '"+hash+"'}}")
	as := func(name, password string) func(*packets.Connect) {
		return func(p *packets.Connect) {
			p.UsernameFlag, p.Username, p.PasswordFlag, p.Password = true, name, true, []byte(password)
		}
	}
	holder := s.connect("desk", as("ann", "secret"))
	equal(t, s.try("desk", as("bob", "secret")).connack.ReasonCode, 0x87)
	equal(t, s.try("desk", as("ann", "wrong")).connack.ReasonCode, 0x86)
	old := s.dial()
	old.send(connect311)
	equal(t, old.rest(), "\x20\x02\x00\x04")
	holder.ping()
}

func TestASilentClientIsDroppedAtTheCappedKeepAlive(t *testing.T) {
	t.Parallel()
	s := newSite(t, "mqtt: {max_keep_alive: 1s}")
	old := s.dial()
	old.send(connect311)
	silent := s.connect("silent", func(p *packets.Connect) { p.KeepAlive = 600 })
	equal(t, silent.connack.Properties.ServerKeepAlive, new(uint16(1)))
	silent.expectDisconnect(0x8d)

	old.send(raw("\xc0\x00\xe0\x00")) // it could not be told, and keeps its own
	equal(t, old.rest(), accepted311+"\xd0\x00")
}

func TestAClientThatReadsNoAnswersIsHeldBackAndThenDropped(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	deaf := s.connect("deaf", func(p *packets.Connect) { p.KeepAlive = 1 })
	var refused bytes.Buffer // each has a long answer
	for id := range uint16(500) {
		testkit.Value(message("t", "", 1, id+1, "callsign-seq", strings.Repeat("\x01", 40)).WriteTo(&refused))
	}
	var err error
	for err == nil {
		_, err = deaf.Write(refused.Bytes())
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("it is still connected")
	}
	s.connect("other").publish("t", "")
}

func TestAWillIsPublishedUnlessItIsWithdrawn(t *testing.T) {
	s := newSite(t, "")
	watcher := s.connect("watcher")
	watcher.subscribe("gone", 1)
	s.connect("polite", withWill("gone")).leave()

	testkit.Must(t, s.connect("broken", withWill("gone")).Close())
	watcher.receive("broken")
	s.connect("asks", withWill("gone")).send(&packets.Disconnect{ReasonCode: 0x04})
	watcher.receive("asks")
	c := s.connect("cheats", withWill("gone"))
	c.send(&packets.Disconnect{Properties: &properties{SessionExpiryInterval: new(uint32(60))}})
	c.expectDisconnect(0x82)
	watcher.receive("cheats")
}

func TestTheExtraPortServesOnlyMQTTOnItsChannel(t *testing.T) {
	s := newSite(t, "mqtt: {listen: '127.0.0.1:0', channel: fleet}\nchannels: {channel: {}, fleet: {}}")
	fleet := testkit.Value(callsign.Connect(s.ctx, s.URL("fleet")))
	defer fleet.Close(s.ctx)
	sub := testkit.Value(fleet.Subscribe(s.ctx, callsign.FromNow()))
	s.connect("a").publish("t", `{"n":1}`)
	for m, err := range sub.Messages(s.ctx) {
		testkit.Must(t, err)
		if !strings.Contains(string(m.Body), `"n":1`) {
			t.Errorf("got %s", m.Body)
		}
		break
	}
	if response, err := http.Get("http://" + s.MQTTAddr() + "/healthz"); err == nil {
		response.Body.Close()
		t.Errorf("HTTP got %s", response.Status)
	}

	_, err := server.Check(server.Options{Config: "mqtt: {listen: '0.0.0.0:1883'}"})
	if err == nil || !strings.Contains(err.Error(), `anyone who reaches "0.0.0.0:1883"`) {
		t.Errorf("with no users: %v", err)
	}
}

func TestAServerThatCannotTakeAClientSaysWhy(t *testing.T) {
	unclear := newSite(t, "channels: {a: {}, b: {}}").try("a").connack
	if unclear.ReasonCode != 0x88 || !strings.Contains(unclear.Properties.ReasonString, "mqtt.channel") {
		t.Errorf("with several channels: %v", unclear)
	}

	s := newSite(t, "max_connections: 1\nchannels: {only: {}}")
	first := s.connect("a")
	if full := s.try("b").connack; full.ReasonCode != 0x89 || !strings.Contains(full.Properties.ReasonString, "max_connections") {
		t.Errorf("at the limit: %v", full)
	}
	go s.Close()
	first.expectDisconnect(0x8b)
}
