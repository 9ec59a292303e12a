package wsconn

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"go.uber.org/goleak"

	"github.com/callsign-mq/callsign/internal/testing/testcert"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = testkit.Must

type tlsListener struct {
	net.Listener
	config *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return ServerTLS(socket, l.config), nil
}

// listen returns the URL of a server, and the connections that it upgrades.
func listen(t *testing.T, scheme string) (string, <-chan *Conn) {
	t.Helper()
	accepted := make(chan *Conn, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/busy" {
			http.Error(w, "come back later", http.StatusServiceUnavailable)
		} else if conn, err := Upgrade(w, r, "one", "two"); err == nil {
			t.Cleanup(conn.Abort)
			accepted <- conn
		}
	}))
	if scheme == "wss" {
		files := testcert.New(t)
		certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		must(t, err)
		server.Listener = tlsListener{server.Listener, &tls.Config{Certificates: []tls.Certificate{certificate}}}
	}
	server.Start()
	t.Cleanup(server.Close)
	return scheme + "://" + server.Listener.Addr().String(), accepted
}

func pair(t *testing.T, scheme string) (client, server *Conn) {
	t.Helper()
	url, accepted := listen(t, scheme)
	client, err := Dial(t.Context(), url, DialOptions{TLS: &tls.Config{InsecureSkipVerify: true}})
	must(t, err)
	t.Cleanup(client.Abort)
	server = <-accepted
	for _, c := range []*Conn{client, server} {
		c.SetReadLimit(4 << 20)
		c.SetReadDeadline(time.Now().Add(patience))
	}
	return client, server
}

// foreignPair has the library at the client's end.
func foreignPair(t *testing.T) (client net.Conn, server *Conn) {
	t.Helper()
	url, accepted := listen(t, "ws")
	client, _, _, err := ws.Dial(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	must(t, client.SetDeadline(time.Now().Add(patience)))
	return client, <-accepted
}

func wantMessage(t *testing.T, c *Conn, want []byte) {
	t.Helper()
	if _, got, err := c.Read(); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes (%.20q), %v; want %d (%.20q)", len(got), got, err, len(want), want)
	}
}

// payloads lie on both sides of each change in the header's size, and of each buffer's.
func payloads() (all [][]byte) {
	random := rand.NewChaCha8([32]byte{})
	for _, size := range []int{0, 1, 125, 126, 1018, 1024, 16 << 10, 65535, 65536, 3 << 20, 7, maxWriteBytes, 0} {
		payload := make([]byte, size)
		_, _ = random.Read(payload)
		all = append(all, payload)
	}
	return all
}

func TestMessagesOfEverySizeArriveWholeWhateverTheHint(t *testing.T) {
	for _, scheme := range []string{"ws", "wss"} {
		client, server := pair(t, scheme)
		for from, to := range map[*Conn]*Conn{client: server, server: client} {
			hints := []int{0, 200, 100_000}
			sent := make(chan error, 1)
			go func() {
				w := from.NewWriter()
				for _, payload := range payloads() {
					w.Append(Binary, payload[:len(payload)/2], payload[len(payload)/2:])
					for _, hint := range hints {
						w.End(append(w.Begin(Binary, hint), payload...))
					}
				}
				sent <- w.Flush()
			}()
			for _, payload := range payloads() {
				for range 1 + len(hints) {
					wantMessage(t, to, payload)
				}
			}
			must(t, <-sent)
		}
	}
}

func TestAnotherImplementationUnderstandsUs(t *testing.T) {
	client, server := foreignPair(t)
	server.SetReadLimit(4 << 20)
	go func() {
		for kind, payload, err := server.Read(); err == nil; kind, payload, err = server.Read() {
			_ = server.Send(kind, payload)
		}
	}()
	for _, payload := range payloads() {
		must(t, wsutil.WriteClientBinary(client, payload))
		if echo, err := wsutil.ReadServerBinary(client); err != nil || !bytes.Equal(echo, payload) {
			t.Fatalf("%d bytes came back as %d, %v", len(payload), len(echo), err)
		}
	}
	must(t, wsutil.WriteClientMessage(client, ws.OpPing, []byte("there?")))
	if f, err := wsutil.ReadServerMessage(client, nil); err != nil || f[0].OpCode != ws.OpPong || string(f[0].Payload) != "there?" {
		t.Errorf("a ping got %+v, %v", f, err)
	}
}

func TestAClaimedSizeIsRefusedOrElseCostsNothingUntilItArrives(t *testing.T) {
	for claim, want := range map[int64]error{DefaultReadLimit: io.EOF, DefaultReadLimit + 1: ErrTooBig, 1 << 62: ErrTooBig} {
		client, server := foreignPair(t)
		must(t, ws.WriteHeader(client, ws.Header{Fin: true, OpCode: Binary, Masked: true, Length: claim}))
		client.Close()
		if _, _, err := server.Read(); !errors.Is(err, want) || cap(server.in.buf) >= 4*minBufferBytes {
			t.Errorf("a claim of %d: got %v with a buffer of %d, want %v", claim, err, cap(server.in.buf), want)
		}
	}
}

func TestATimedOutReadLosesNothingAndAnIdleOneHoldsNoBuffer(t *testing.T) {
	client, server := foreignPair(t)
	frame := ws.MustCompileFrame(ws.MaskFrame(ws.NewTextFrame([]byte("in two parts"))))
	timeOut := func() {
		server.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		if _, _, err := server.Read(); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		server.SetReadDeadline(time.Time{})
	}
	for _, part := range [][]byte{frame[:9], frame[9:]} {
		timeOut()
		_, err := client.Write(part)
		must(t, err)
	}
	wantMessage(t, server, []byte("in two parts"))
	timeOut()
	if server.raw != nil && server.in.buf != nil {
		t.Errorf("an idle connection holds %d bytes", cap(server.in.buf))
	}
}

func TestTheReasonForClosingSurvivesUnreadInput(t *testing.T) {
	for _, scheme := range []string{"ws", "wss"} {
		client, server := pair(t, scheme)
		must(t, client.Send(Binary, make([]byte, 20_000)))
		server.Close(4000, strings.Repeat("é", 100))
		_, _, err := client.Read()
		if closed, ok := errors.AsType[*CloseError](err); !ok || closed.Status != 4000 || closed.Reason == "" || !utf8.ValidString(closed.Reason) {
			t.Errorf("%s: got %v", scheme, err)
		}
		if _, _, err := server.Read(); !errors.Is(err, ErrClosed) || !errors.Is(server.Send(Text), ErrClosed) {
			t.Errorf("%s: after Close, got %v", scheme, err)
		}
		client.Close(StatusNormal, "")
		client.Wait()
		server.Wait()
	}
}

func TestAPeerThatDoesNotReadCannotHoldUpAWriter(t *testing.T) {
	_, server := pair(t, "ws")
	failed := make(chan error)
	go func() {
		var err error
		for payload := make([]byte, 1<<20); err == nil; {
			err = server.Send(Binary, payload)
		}
		failed <- err
	}()
	server.Beat(Binary, nil)
	server.Interrupt()
	if err := <-failed; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestABeatIsSentOnlyAfterAnIntervalWithNoOtherMessage(t *testing.T) {
	client, server := pair(t, "ws")
	want := func(text string) {
		t.Helper()
		if _, got, err := client.Read(); err != nil || string(got) != text {
			t.Fatalf("got %q, %v; want %q", got, err, text)
		}
	}
	if pause := server.BeatIfQuiet(Text, []byte("first beat"), time.Hour); pause != time.Hour {
		t.Errorf("the next beat is due in %v", pause)
	}
	want("first beat")

	w := server.NewWriter()
	for _, flush := range []func() bool{w.TryFlush, func() bool { return false }} {
		server.flushedAt.Store(0)
		w.Append(Text, []byte("answer"))
		if !flush() {
			must(t, w.Flush())
		}
		want("answer")
		time.Sleep(2 * time.Millisecond)
		if pause := server.BeatIfQuiet(Text, []byte("needless"), time.Hour); pause > time.Hour-time.Millisecond {
			t.Errorf("the next beat is due in %v, over an interval after the answer", pause)
		}
	}
	server.BeatIfQuiet(Text, []byte("second beat"), time.Millisecond)
	want("second beat")
}

func TestTheHandshakeAgreesOnAProtocolOrSaysWhatWentWrong(t *testing.T) {
	url, accepted := listen(t, "ws")
	for offer, want := range map[string]string{"two": "two", "three": "", "": ""} {
		client, err := Dial(t.Context(), url, DialOptions{Protocol: offer})
		must(t, err)
		if server := <-accepted; client.Protocol() != want || server.Protocol() != want {
			t.Errorf("offering %q gave %q and %q", offer, client.Protocol(), server.Protocol())
		}
		client.Abort()
	}
	secure, _ := listen(t, "wss")
	for url, want := range map[string]string{
		url + "/busy":                           `503 Service Unavailable: "come back later"`,
		secure:                                  "unknown authority",
		strings.Replace(secure, "wss", "ws", 1): "use wss://",
		strings.Replace(url, "ws", "wss", 1):    "use ws://",
	} {
		if _, err := Dial(t.Context(), url, DialOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}
