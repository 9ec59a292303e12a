//go:build unix

package wsconn

import (
	"bytes"
	"testing"
	"time"
)

func TestTryFlushNeverWaitsAndNothingGetsInsideItsFrame(t *testing.T) {
	for _, scheme := range []string{"ws", "wss"} {
		t.Run(scheme, func(t *testing.T) { tryFlushUntilFull(t, scheme) })
	}
}

func tryFlushUntilFull(t *testing.T, scheme string) {
	client, server := pair(t, scheme)
	client.SetReadDeadline(time.Now().Add(patience))
	server.SetWriteDeadline(time.Now().Add(patience))
	w, payload, sent := server.NewWriter(), bytes.Repeat([]byte("x"), 50_001), 0
	for whole := true; whole; sent++ {
		w.Append(Binary, payload)
		whole = w.TryFlush()
	}
	if sent == 1 {
		t.Error("an empty socket took nothing at once")
	}
	written := make(chan error, 2)
	go func() {
		written <- server.Send(Text, []byte("another writer's"))
		written <- w.Flush()
	}()
	for i := range sent {
		_, got, err := client.Read()
		if err != nil || !bytes.Equal(got, payload) {
			t.Fatalf("message %d of %d: %d bytes, %v", i+1, sent, len(got), err)
		}
	}
	if _, got, err := client.Read(); err != nil || string(got) != "another writer's" {
		t.Fatalf("got %.40q, %v", got, err)
	}
	must(t, <-written)
	must(t, <-written)
}
