package eftltest

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// A Frame is one message from the server. The types of its fields are those that
// the strictest SDK insists on.
type Frame struct {
	Op      int             `json:"op"`
	ID      string          `json:"id"`
	To      string          `json:"to"`
	Seq     int64           `json:"seq"`
	Body    json.RawMessage `json:"body"`
	Value   json.RawMessage `json:"value"`
	StoreID int64           `json:"sid"`
	Count   int             `json:"cnt"`
	ReplyTo string          `json:"reply_to"`
	Req     int64           `json:"req"`
	Err     *int            `json:"err"`
	Reason  string          `json:"reason"`
	Welcome
	Text string `json:"-"` // as it came
}

// A Welcome is the answer to a login.
type Welcome struct {
	ClientID      string `json:"client_id"`
	Token         string `json:"id_token"`
	Protocol      int    `json:"protocol"`
	Timeout       int    `json:"timeout"`
	Heartbeat     int    `json:"heartbeat"`
	MaxSize       int    `json:"max_size"`
	QoS           string `json:"_qos"`
	Resume        string `json:"_resume"`
	StopSupported string `json:"stop_supported"`
}

// An Error is the server's refusal of a call or a subscription.
type Error struct {
	Code   int
	Reason string
}

func (e *Error) Error() string { return fmt.Sprintf("eFTL error %d: %s", e.Code, e.Reason) }

// A CloseError is the server's close frame.
type CloseError struct {
	Code   int
	Reason string
}

func (e *CloseError) Error() string { return fmt.Sprintf("closed with %d: %s", e.Code, e.Reason) }

// Code returns the code of an Error or a CloseError, and otherwise zero.
func Code(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	if e, ok := errors.AsType[*CloseError](err); ok {
		return e.Code
	}
	return 0
}

// ErrBreach is wrapped when the server sends what would break a stock SDK.
var ErrBreach = errors.New("a stock SDK would fail here")

func (f Frame) failure() error {
	if f.Err == nil {
		return nil
	}
	return &Error{*f.Err, f.Reason}
}

// A Socket is one WebSocket connection, for tests that write their own frames. It
// shares no code with the server's.
type Socket struct {
	net.Conn
	in      *bufio.Reader
	dialect Dialect
	timeout time.Duration
}

// Dial upgrades a connection as the dialect does, and sends nothing on it.
func Dial(url string, o Options) (*Socket, error) {
	const subprotocol = "v1.eftl.tibco.com"
	o = o.withDefaults()
	dialer := ws.Dialer{Timeout: o.Timeout, TLSConfig: o.TLS}
	if o.Dialect != C {
		dialer.Protocols = []string{subprotocol}
	}
	conn, early, agreed, err := dialer.Dial(context.Background(), url)
	if err != nil {
		return nil, err
	}
	if early != nil || o.Dialect != C && agreed.Protocol != subprotocol {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: a frame came with the upgrade, or the subprotocol is %q", ErrBreach, agreed.Protocol)
	}
	return &Socket{Conn: conn, in: bufio.NewReaderSize(conn, 64<<10), dialect: o.Dialect, timeout: o.Timeout}, nil
}

// Send sends each text as a message, all in one write.
func (s *Socket) Send(texts ...string) error {
	const fragmentBytes = 16 << 10
	var out []byte
	for _, text := range texts {
		for op := ws.OpText; op == ws.OpText || text != ""; op = ws.OpContinuation {
			n := len(text)
			if s.dialect == C {
				n = min(n, fragmentBytes)
			}
			out = append(out, ws.MustCompileFrame(ws.MaskFrameInPlace(ws.NewFrame(op, n == len(text), []byte(text[:n]))))...)
			text = text[n:]
		}
	}
	_ = s.SetWriteDeadline(time.Now().Add(s.timeout))
	_, err := s.Write(out)
	return err
}

// Receive returns the next frame. A close frame is a *CloseError.
func (s *Socket) Receive() (Frame, error) { return s.receive(time.Now().Add(s.timeout)) }

// receive can be called again after its deadline has passed.
func (s *Socket) receive(deadline time.Time) (Frame, error) {
	_ = s.SetReadDeadline(deadline)
	if _, err := s.in.Peek(1); err != nil {
		return Frame{}, err
	}
	_ = s.SetReadDeadline(time.Now().Add(s.timeout))
	var raw ws.Frame
	var err error
	raw.Header, err = ws.ReadHeader(s.in)
	if err == nil {
		raw.Payload = make([]byte, raw.Header.Length)
		_, err = io.ReadFull(s.in, raw.Payload)
	}
	if err != nil {
		return Frame{}, fmt.Errorf("%w: %s", io.ErrUnexpectedEOF, err.Error())
	}
	if raw.Header.OpCode == ws.OpPing {
		_ = s.SetWriteDeadline(time.Now().Add(s.timeout))
		_, _ = s.Write(ws.MustCompileFrame(ws.MaskFrameInPlace(ws.NewPongFrame(raw.Payload)))) // the next read reports a broken socket
		return s.receive(deadline)
	}
	if raw.Header.OpCode == ws.OpClose {
		code, reason := ws.ParseCloseFrameData(raw.Payload)
		_ = s.Close()
		return Frame{}, &CloseError{int(code), reason}
	}
	f := Frame{Text: string(raw.Payload)}
	if raw.Header.OpCode != ws.OpText || !utf8.Valid(raw.Payload) {
		return f, fmt.Errorf("%w: not text: %.200q", ErrBreach, f.Text)
	}
	err = json.Unmarshal(raw.Payload, &f)
	if err != nil && s.dialect == Python {
		err = json.Unmarshal(bareNonFinite.ReplaceAll(raw.Payload, []byte(`{"_d_":"$1"}`)), &f)
	}
	if err != nil || !f.whole() {
		return f, fmt.Errorf("%w: %.200q", ErrBreach, f.Text)
	}
	return f, nil
}

// Python's parser reads these, which are not JSON.
var bareNonFinite = regexp.MustCompile(`\{"_d_":(NaN|-?Infinity)\}`)

// whole reports whether f has all that some SDK needs.
func (f Frame) whole() bool {
	if f.Err != nil {
		return *f.Err != 0 && f.Reason != "" && f.Op != 10
	}
	switch f.Op {
	case 2:
		return f.ClientID != "" && f.Token != "" && f.Protocol == 1 && f.Timeout > 0 && f.Heartbeat > 0 && f.MaxSize > 0 &&
			f.QoS == "true" && (f.Resume == "true" || f.Resume == "false")
	case 7:
		return f.To != "" && f.Seq > 0 && f.Seq < 1<<53 && len(f.Body) > 0 && f.Body[0] == '{'
	case 14:
		return len(f.Body) > 0
	default:
		return f.Op != 6 && f.Op != 10
	}
}

// Options say how to connect.
type Options struct {
	Dialect        Dialect // Go if empty
	ClientID       string
	User, Password string
	MaxPendingAcks int
	TLS            *tls.Config
	Timeout        time.Duration // for each wait; 20 seconds if zero
}

func (o Options) withDefaults() Options {
	if o.Dialect == "" {
		o.Dialect = Go
	}
	if o.Timeout == 0 {
		o.Timeout = 20 * time.Second
	}
	return o
}
