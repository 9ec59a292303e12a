package wsconn

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/gobwas/ws"
)

// A script is a socket that yields its input in pieces, and drops what is written.
type script struct {
	net.Conn
	input []byte
	piece int
}

func (s *script) Read(p []byte) (int, error) {
	if len(s.input) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.input[:min(len(s.input), s.piece)])
	s.input = s.input[n:]
	return n, nil
}

func (*script) Write(p []byte) (int, error)     { return len(p), nil }
func (*script) Close() error                    { return nil }
func (*script) SetReadDeadline(time.Time) error { return nil }

const scriptLimit = 3000

// readAll returns the messages that a server finds in input, and why it stopped.
func readAll(t *testing.T, input []byte, piece int) (messages []string, err error) {
	t.Helper()
	c := newConn(&script{input: input, piece: piece}, ws.StateServerSide, "", nil)
	defer c.Wait()
	defer c.Abort()
	c.SetReadLimit(scriptLimit)
	for {
		promised := c.Buffered()
		kind, payload, err := c.Read()
		if err != nil {
			if promised && errors.Is(err, io.EOF) {
				t.Error("Buffered promised a message, and Read went to the socket")
			}
			return messages, err
		}
		messages = append(messages, string(rune('0'+kind))+string(payload))
	}
}

// readAllSlowly is readAll in the library's own calls.
func readAllSlowly(input []byte) (messages []string) {
	r, state, message := bytes.NewReader(input), ws.StateServerSide, ""
	for {
		h, err := ws.ReadHeader(r)
		if err != nil || ws.CheckHeader(h, state) != nil || h.OpCode == ws.OpClose || h.Length > int64(r.Len()) {
			return messages
		}
		payload := make([]byte, h.Length)
		_, _ = io.ReadFull(r, payload)
		ws.Cipher(payload, h.Mask, 0)
		if h.OpCode.IsControl() {
			continue
		}
		if !state.Fragmented() {
			message = string(rune('0' + h.OpCode))
		}
		message += string(payload)
		if len(message) > 1+scriptLimit {
			return messages
		}
		state = state.Set(ws.StateFragmented)
		if h.Fin {
			messages, state = append(messages, message), ws.StateServerSide
		}
	}
}

func frame(op ws.OpCode, fin bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, fin, []byte(payload)), [4]byte{1, 2, 3, 4}))
}

var (
	fragments = slices.Concat(frame(Text, false, "a"), frame(ws.OpPing, true, "?"), frame(ws.OpContinuation, false, ""),
		frame(ws.OpContinuation, true, "b"), frame(Binary, true, "c"))
	half      = string(make([]byte, scriptLimit/2+1))
	badInputs = map[string]struct {
		input []byte
		want  error
	}{
		"unmasked":             {ws.MustCompileFrame(ws.NewTextFrame(nil)), ErrProtocol},
		"reserved bit":         {[]byte{0xC1, 0x80, 0, 0, 0, 0}, ErrProtocol},
		"unknown opcode":       {frame(3, true, ""), ErrProtocol},
		"stray continuation":   {frame(ws.OpContinuation, true, "a"), ErrProtocol},
		"message in a message": {slices.Concat(frame(Text, false, "a"), frame(Text, true, "b")), ErrProtocol},
		"long ping":            {frame(ws.OpPing, true, half), ErrProtocol},
		"half a close code":    {frame(ws.OpClose, true, "a"), ErrProtocol},
		"large in fragments":   {slices.Concat(frame(Text, false, half), frame(ws.OpContinuation, true, half)), ErrTooBig},
		"negative length":      {slices.Concat([]byte{0x82, 0xFF}, bytes.Repeat([]byte{0xFF}, 12)), ErrTooBig},
	}
)

func TestFragmentsAreJoinedAroundControlFrames(t *testing.T) {
	for _, piece := range []int{1, 5, 1000} {
		if got, err := readAll(t, fragments, piece); !slices.Equal(got, []string{"1ab", "2c"}) || !errors.Is(err, io.EOF) {
			t.Errorf("in pieces of %d: got %q, %v", piece, got, err)
		}
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for name, c := range badInputs {
		if got, err := readAll(t, c.input, 1000); got != nil || !errors.Is(err, c.want) {
			t.Errorf("%s: got %q, %v; want %v", name, got, err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(fragments, uint16(3))
	f.Add(slices.Concat(frame(Binary, true, half), frame(Binary, true, half), frame(ws.OpClose, true, "\x03\xe8bye")), uint16(2000))
	for _, c := range badInputs {
		f.Add(c.input, uint16(100))
	}
	f.Fuzz(func(t *testing.T, input []byte, piece uint16) {
		got, err := readAll(t, input, int(piece)+1)
		if want := readAllSlowly(input); !slices.Equal(got, want) {
			t.Errorf("got %q and then %v; the library finds %q", got, err, want)
		}
	})
}
