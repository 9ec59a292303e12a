package wsconn

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign/internal/base/budget"
)

// splitSized is a SplitFunc for packets that start with their size, in four bytes.
func splitSized(unread []byte) (whole, next int, err error) {
	for len(unread)-whole >= 4 {
		next = int(binary.BigEndian.Uint32(unread[whole:]))
		if next > len(unread)-whole {
			break
		}
		whole, next = whole+next, 0
	}
	return whole, next, nil
}

func sizedPackets(random *rand.Rand) (stream []byte) {
	for _, size := range []int{4, 5, 130, 70_000, 4, 1 << 20, 9, 300_000, 20_000, 4} {
		packet := make([]byte, size)
		for i := range packet {
			packet[i] = byte(random.Uint32())
		}
		binary.BigEndian.PutUint32(packet, uint32(size))
		stream = append(stream, packet...)
	}
	return stream
}

// inFrames cuts a stream into messages and fragments that ignore its packets, with pings between them.
func inFrames(random *rand.Rand, stream []byte) (frames []byte) {
	for op := ws.OpBinary; len(stream) > 0; {
		n := min(len(stream), random.IntN(1<<random.IntN(18)))
		start, final := len(frames), random.IntN(2) == 0 || n == len(stream)
		frames, stream = appendFrame(frames, ws.StateClientSide, op, stream[:n]), stream[n:]
		op = ws.OpBinary
		if !final {
			frames[start] &^= finBit
			op = ws.OpContinuation
		}
		if random.IntN(8) == 0 {
			frames = appendFrame(frames, ws.StateClientSide, ws.OpPing, []byte("there?"))
		}
	}
	return appendFrame(frames, ws.StateClientSide, ws.OpClose, ws.NewCloseFrameBody(StatusNormal, "done"))
}

func TestPacketsComeWholeHoweverTheirBytesArrive(t *testing.T) {
	for _, scheme := range []string{"ws", "wss"} {
		for _, mode := range []string{"frames", "frames with no memory to spare", "bare"} {
			t.Run(scheme+" "+mode, func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, uint64(len(mode))))
				client, server := pair(t, scheme)
				memory := budget.New()
				if mode == "frames with no memory to spare" {
					new(budget.Loan).Overdraw(&memory.ReadAhead, budget.Bytes)
				}
				server.SetBudget(memory)
				stream := sizedPackets(random)
				sent := inFrames(random, stream)
				if mode == "bare" {
					server.DropFraming()
					sent = stream
				}
				server.ReadPackets(splitSized)
				go func() {
					for len(sent) > 0 {
						n := min(len(sent), 1+random.IntN(1<<random.IntN(16)))
						_ = client.write(sent[:n])
						sent = sent[n:]
					}
				}()

				var got []byte
				for len(got) < len(stream) {
					_, packets, err := server.Read()
					must(t, err)
					if whole, _, _ := splitSized(packets); whole != len(packets) {
						t.Fatalf("only %d of %d bytes are whole packets", whole, len(packets))
					}
					got = append(got, packets...)
				}
				if !bytes.Equal(got, stream) {
					t.Fatal("the bytes have changed")
				}
				if mode == "bare" {
					return
				}
				if _, _, err := server.Read(); !errors.As(err, new(*CloseError)) {
					t.Errorf("after the last packet: %v", err)
				}
			})
		}
	}
}

func TestPacketsBeforeATextMessageAreRead(t *testing.T) {
	client, server := pair(t, "ws")
	server.ReadPackets(splitSized)
	w := client.NewWriter()
	w.Append(Binary, []byte("\x00\x00\x00\x05a"))
	w.Append(Text, []byte("\x00\x00\x00\x05b"))
	must(t, w.Flush())
	if _, packets, err := server.Read(); string(packets) != "\x00\x00\x00\x05a" {
		t.Fatalf("got %q, %v", packets, err)
	}
	if _, packets, err := server.Read(); !errors.Is(err, ErrProtocol) {
		t.Fatalf("got %q, %v", packets, err)
	}
}
