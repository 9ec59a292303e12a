package callsign_test

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

const (
	// segmentBytes is what one Ethernet packet carries.
	segmentBytes = 1448
	// quickCalls precede each frame that is split.
	quickCalls = 300
	splitTries = 5
)

// A barePeer is one end of a native connection, with nothing of ours under it.
type barePeer struct {
	net.Conn
	masks bool
}

// send writes a frame longer than a packet in two pieces, as a real network does.
func (p barePeer) send(f wire.Frame) error {
	frame := ws.NewBinaryFrame(wire.Append(nil, f))
	if p.masks {
		frame = ws.MaskFrameInPlace(frame)
	}
	data := ws.MustCompileFrame(frame)
	if len(data) > segmentBytes {
		if _, err := p.Write(data[:segmentBytes]); err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
		data = data[segmentBytes:]
	}
	_, err := p.Write(data)
	return err
}

func (p barePeer) receive() (wire.Frame, error) {
	for {
		frame, err := ws.ReadFrame(p) //nolint:staticcheck // the peer is our own
		if err != nil {
			return nil, err
		}
		if frame.Header.Masked {
			frame = ws.UnmaskFrameInPlace(frame)
		}
		if wire.TypeOf(frame.Payload) != wire.TypeHeartbeat {
			return wire.Decode(frame.Payload)
		}
	}
}

func TestTheServerReadsAFrameThatArrivesInTwoPackets(t *testing.T) {
	socket, _, _, err := ws.Dialer{Protocols: []string{wire.Subprotocol}}.Dial(t.Context(), startRig(t, "").URL("live"))
	must(t, err)
	defer socket.Close()
	must(t, socket.SetDeadline(time.Now().Add(15*time.Second)))
	client := barePeer{socket, true}
	must(t, client.send(&wire.Logon{Version: wire.Version, Token: 1}))
	_, err = client.receive()
	must(t, err)
	for seq := uint64(1); seq <= splitTries*quickCalls; seq++ {
		body := `{}`
		if seq%quickCalls == 0 {
			body = testkit.Padded(2000)
		}
		must(t, client.send(&wire.Publish{First: seq, Messages: message.Block{}.Append([]byte(body))}))
		answer, err := client.receive()
		must(t, err)
		if p, ok := answer.(*wire.Published); !ok || p.First != seq || p.Err != nil {
			t.Fatalf("publish %d was answered with %+v", seq, answer)
		}
	}
}

func TestTheClientReadsAFrameThatArrivesInTwoPackets(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	values := map[string][]byte{"small": []byte(`{}`), "large": []byte(testkit.Padded(2000))}
	go func() {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		defer socket.Close()
		_, err = ws.Upgrader{Protocol: func([]byte) bool { return true }}.Upgrade(socket)
		for server := (barePeer{Conn: socket}); err == nil; {
			var frame wire.Frame
			frame, err = server.receive()
			switch f := frame.(type) {
			case *wire.Logon:
				err = server.send(&wire.Welcome{Name: "split"})
			case *wire.MapCall:
				err = server.send(&wire.Result{Op: f.Op, Body: values[f.Key]})
			case *wire.Goodbye:
				return
			}
		}
	}()
	ctx := patient(t)
	c, err := callsign.Connect(ctx, "ws://"+listener.Addr().String()+"/channel")
	must(t, err)
	defer c.Close(ctx)
	for n := 1; n <= splitTries*quickCalls; n++ {
		key := "small"
		if n%quickCalls == 0 {
			key = "large"
		}
		value, err := c.Map("m").Get(ctx, key)
		must(t, err)
		if !bytes.Equal(value, values[key]) {
			t.Fatalf("call %d got %.40q", n, value)
		}
	}
}
