package wsconn

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/gobwas/ws"
)

// spliced returns a client and a server that are joined by Splice, and the client's
// connection as the splicer has it.
func spliced(t *testing.T, scheme string) (client, middle, server *Conn) {
	client, middle = pair(t, scheme)
	onward, server := pair(t, scheme)
	var splicing sync.WaitGroup
	splicing.Go(func() { Splice(middle, onward, StatusRestart, "lost") })
	t.Cleanup(func() {
		client.Abort()
		server.Abort()
		splicing.Wait()
	})
	client.SetReadLimit(4 << 20)
	server.SetReadLimit(4 << 20)
	return client, middle, server
}

func wantCloseFrame(t *testing.T, c *Conn, status Status) {
	t.Helper()
	_, payload, err := c.Read()
	if closed, ok := errors.AsType[*CloseError](err); !ok || closed.Status != status {
		t.Fatalf("got %.20q, %v; want a close with %d", payload, err, status)
	}
}

func TestSplicePassesMessagesAndCloses(t *testing.T) {
	for _, scheme := range []string{"ws", "wss"} {
		client, _, server := spliced(t, scheme)
		for _, size := range []int{1, 125, 126, spliceIdleBytes, 70_000, 3 << 20} {
			payload := bytes.Repeat([]byte{byte(size)}, size)
			for _, way := range [][2]*Conn{{client, server}, {server, client}} {
				var sending sync.WaitGroup
				sending.Go(func() { _ = way[0].Send(Binary, payload) })
				wantMessage(t, way[1], payload)
				sending.Wait()
			}
		}
		server.Close(4000, "taken over")
		wantCloseFrame(t, client, 4000)

		client, _, server = spliced(t, scheme)
		client.Close(StatusNormal, "")
		wantCloseFrame(t, server, StatusNormal)

		client, _, server = spliced(t, scheme)
		server.Abort()
		wantCloseFrame(t, client, StatusRestart)
	}
}

func TestSpliceNeverCompletesAMessageWithACloseFrame(t *testing.T) {
	whole := appendFrame(nil, ws.StateServerSide, Binary, []byte("a message"))
	for _, stopping := range []bool{false, true} {
		client, middle, server := spliced(t, "ws")
		if err := server.write(slices.Concat(whole, whole[:len(whole)-2])); err != nil {
			t.Fatal(err)
		}
		wantMessage(t, client, []byte("a message"))
		if stopping {
			middle.Close(StatusRestart, "stopping")
		}
		server.Abort()
		if _, payload, err := client.Read(); err == nil {
			t.Errorf("the client got %q", payload)
		}
	}
}

func TestFrameTrackerFindsEveryBoundary(t *testing.T) {
	var stream []byte
	var ends []int
	for _, size := range []int{0, 1, 125, 126, 70_000} {
		stream = appendFrame(stream, ws.StateServerSide, Binary, bytes.Repeat([]byte{finBit | byte(ws.OpClose)}, size))
		ends = append(ends, len(stream))
	}
	for _, piece := range []int{1, 2, 3, 7, 130, len(stream)} {
		var tracker frameTracker
		at := 0
		for part := range slices.Chunk(stream, piece) {
			tracker.advance(part)
			at += len(part)
			if tracker.atBoundary() != slices.Contains(ends, at) || tracker.sawClose {
				t.Fatalf("in pieces of %d, at %d: %+v", piece, at, tracker)
			}
		}
	}
}
