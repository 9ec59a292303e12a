package wsconn_test

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

const (
	echoBytes  = 128
	echoWindow = 400 // messages in one write
)

// BenchmarkEchoAgainstLibrary echoes pipelined messages over loopback, through this
// package and through gobwas/ws's reader and writer. An operation is one message.
func BenchmarkEchoAgainstLibrary(b *testing.B) {
	b.Run("wsconn", func(b *testing.B) { benchmarkEcho(b, echo) })
	b.Run("gobwas", func(b *testing.B) { benchmarkEcho(b, echoWithLibrary) })
}

func echo(w http.ResponseWriter, r *http.Request) {
	c, err := wsconn.Upgrade(w, r)
	if err != nil {
		return
	}
	defer c.Wait()
	defer c.Abort()
	c.SetReadLimit(echoBytes)
	for out := c.NewWriter(); ; {
		kind, payload, err := c.Read()
		if err != nil {
			return
		}
		out.Append(kind, payload)
		if !c.Buffered() && out.Flush() != nil {
			return
		}
	}
}

// echoWithLibrary uses the library at its best: buffered both ways, and reusing all it can.
func echoWithLibrary(w http.ResponseWriter, r *http.Request) {
	c, _, _, err := ws.UpgradeHTTP(r, w)
	if err != nil {
		return
	}
	defer func() { _ = c.Close() }()
	in, out := bufio.NewReaderSize(c, 64<<10), bufio.NewWriterSize(c, 64<<10)
	reader, writer := wsutil.NewServerSideReader(in), wsutil.NewWriter(out, ws.StateServerSide, ws.OpBinary)
	for payload := make([]byte, echoBytes); ; {
		header, err := reader.NextFrame()
		if err != nil {
			return
		}
		if _, err := io.ReadFull(reader, payload[:header.Length]); err != nil {
			return
		}
		if _, err := writer.Write(payload[:header.Length]); err != nil || writer.Flush() != nil {
			return
		}
		if in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}

func benchmarkEcho(b *testing.B, serve http.HandlerFunc) {
	server := httptest.NewServer(serve)
	defer server.Close()
	c, _, _, err := ws.Dial(b.Context(), strings.Replace(server.URL, "http", "ws", 1))
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	frame := ws.NewBinaryFrame(bytes.Repeat([]byte("x"), echoBytes))
	sent := bytes.Repeat(ws.MustCompileFrame(ws.MaskFrame(frame)), echoWindow)
	want := bytes.Repeat(ws.MustCompileFrame(frame), echoWindow)
	got := make([]byte, len(want))
	b.ResetTimer()
	for done := 0; done < b.N; done += echoWindow {
		if _, err := c.Write(sent); err != nil {
			b.Fatal(err)
		}
		if _, err := io.ReadFull(c, got); err != nil || !bytes.Equal(got, want) {
			b.Fatalf("the echo differs (%v)", err)
		}
	}
}
