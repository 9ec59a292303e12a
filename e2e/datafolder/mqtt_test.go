package datafolder

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/callsign-mq/callsign/server"
)

// An mqttClient has a persistent MQTT 5 session.
type mqttClient struct {
	t       *testing.T
	conn    net.Conn
	resumed bool
}

func mqttHello(name, will string) *packets.Connect {
	hello := &packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: name, Properties: &packets.Properties{SessionExpiryInterval: new(uint32(3600))}}
	if will != "" {
		hello.WillFlag, hello.WillQOS, hello.WillTopic, hello.WillMessage, hello.WillProperties = true, 1, "t/will", []byte(will), new(packets.Properties)
	}
	return hello
}

func dialMQTT(t *testing.T, srv *server.Server, name, will string) *mqttClient {
	return dialMQTTWith(t, srv, mqttHello(name, will))
}

func dialMQTTWith(t *testing.T, srv *server.Server, hello *packets.Connect) *mqttClient {
	conn, err := net.Dial("tcp", srv.Addr())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	c := &mqttClient{t: t, conn: conn}
	c.resumed = c.ask(hello).(*packets.Connack).SessionPresent
	return c
}

func (c *mqttClient) ask(question io.WriterTo) packets.Packet {
	_, err := question.WriteTo(c.conn)
	must(c.t, err)
	return c.next()
}

func (c *mqttClient) next() packets.Packet {
	p, err := packets.ReadPacket(c.conn)
	must(c.t, err)
	return p.Content
}

// nextPublish passes over other packets, and messages whose topic lacks the prefix.
func (c *mqttClient) nextPublish(prefix string) *packets.Publish {
	for {
		if p, ok := c.next().(*packets.Publish); ok && strings.HasPrefix(p.Topic, prefix) {
			return p
		}
	}
}

func (c *mqttClient) subscribe() *mqttClient {
	c.ask(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "t/#", QoS: 1}}, Properties: new(packets.Properties)})
	return c
}

// retain publishes at QoS 2, and never releases the packet identifier.
func (c *mqttClient) retain(id uint16, body string) {
	c.ask(&packets.Publish{Topic: fmt.Sprint("t/", id), Payload: []byte(body), QoS: 2, Retain: true, PacketID: id, Properties: new(packets.Properties)})
}

func (c *mqttClient) expect(bodies ...string) {
	c.t.Helper()
	for _, want := range bodies {
		if got, ok := c.next().(*packets.Publish); !ok || string(got.Payload) != want {
			c.t.Fatalf("got %v, want %q", got, want)
		}
	}
}

// mqttServer has an offline session that is owed three retained messages, and a client with a will.
func mqttServer(t *testing.T, data string) *server.Server {
	srv := start(t, "", data)
	must(t, dialMQTT(t, srv, "phone", "").subscribe().conn.Close())
	sensor := dialMQTT(t, srv, "sensor", "gone")
	for i, body := range []string{"value-one", "value-two", "value-three"} {
		sensor.retain(uint16(i+1), body)
	}
	return srv
}

func TestBackupHasSessionsRetainedMessagesAndWills(t *testing.T) {
	srv, archive, data := mqttServer(t, t.TempDir()), filepath.Join(t.TempDir(), "backup.tar"), filepath.Join(t.TempDir(), "data")
	run(t, "", "backup", "--url", srv.URL("channel"), archive).want(t, 0)
	run(t, "", "restore", "--data", data, archive).want(t, 0)
	run(t, "", "verify", "--data", data).want(t, 0, `"channel": sound`)

	srv = start(t, "", data)
	phone := dialMQTT(t, srv, "phone", "")
	phone.expect("value-one", "value-two", "value-three", "gone")
	// The client may have released its identifiers after the backup, and now uses one again.
	dialMQTT(t, srv, "sensor", "").retain(1, "newer")
	phone.expect("newer")
	dialMQTT(t, srv, "screen", "").subscribe().expect("value-two", "value-three", "newer")
}

func TestSalvageKeepsSessionsAndTheOtherRetainedMessages(t *testing.T) {
	data := t.TempDir()
	must(t, mqttServer(t, data).Close())
	files := readFolder(t, data)
	segment := files.Paths("channels/channel/log/0")[0]
	writeFolder(t, data, files.Flipped(segment, strings.Index(files[segment], "value-two"), 1))
	run(t, "", "salvage", "--data", data).want(t, 0, "lost: up to 1 message")

	srv := start(t, "", data)
	phone := dialMQTT(t, srv, "phone", "")
	if !phone.resumed {
		t.Fatal("the session is gone")
	}
	phone.expect("value-one", "value-three", "gone")
	dialMQTT(t, srv, "screen", "").subscribe().expect("value-one", "value-three")
}
