package wsconn

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign/internal/base/budget"
)

// leaveToReadAhead returns a budget that has only so much to lend.
func leaveToReadAhead(bytes int) *budget.Budget {
	b := budget.New()
	var loan budget.Loan
	for b.ReadAhead.Has(bytes + 1) {
		loan.Resize(&b.ReadAhead, int(loan)+minBufferBytes)
	}
	return b
}

func TestMessagesArriveWholeHoweverLittleTheBudgetLends(t *testing.T) {
	for _, scheme := range []string{"ws", "wss"} {
		for _, spare := range []int{0, 96 << 10, 8 << 20} {
			client, server := pair(t, scheme)
			b := leaveToReadAhead(spare)
			server.SetBudget(b)
			random := rand.NewChaCha8([32]byte{1})
			sizes := rand.New(random)
			var stream []byte
			var messages [][]byte
			for range 150 {
				payload := make([]byte, 1+sizes.IntN(1<<sizes.IntN(21)))
				_, _ = random.Read(payload)
				messages = append(messages, payload)
				fragments := slices.Collect(slices.Chunk(payload, 100+sizes.IntN(2*len(payload))>>sizes.IntN(5)))
				for i, fragment := range fragments {
					op := ws.OpContinuation
					if i == 0 {
						op = Binary
					}
					stream = append(stream, ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, i == len(fragments)-1, fragment)))...)
				}
			}
			go func() { _ = client.write(stream) }()
			for i, want := range messages {
				_, got, err := server.Read()
				if err != nil || !bytes.Equal(got, want) {
					t.Fatalf("%s with %d to spare: message %d has %d bytes (%v), want %d", scheme, spare, i, len(got), err, len(want))
				}
				in := &server.in
				// Fragments that came in one read are joined before the loan grows.
				covered := 4*budget.Allowance + 2*int(in.share.loan) + in.share.grant.Bytes()
				if held := cap(in.buf) + cap(in.joined); held > covered {
					t.Fatalf("%s with %d to spare: message %d holds %d bytes, of which %d are covered", scheme, spare, i, held, covered)
				}
			}
			server.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
			if _, _, err := server.Read(); err == nil || server.in.share.grant != nil || !b.ReadAhead.Has(spare) {
				t.Errorf("%s with %d to spare: an idle connection holds some of the budget (%v)", scheme, spare, err)
			}
		}
	}
}

type busyPeer struct{ budget.Peer }

func (busyPeer) Flow() budget.Flow { return budget.Flow{} }

func TestAWaitForTheBudgetOutlastsTheDeadlineButNotClose(t *testing.T) {
	b := leaveToReadAhead(0)
	var others []*budget.Grant
	for range 3 {
		grant, err := b.Input(t.Context(), 8<<20, busyPeer{})
		must(t, err)
		others = append(others, grant)
	}
	payload := make([]byte, 1<<20)
	read := func() (*Conn, <-chan error) {
		client, server := pair(t, "ws")
		server.SetBudget(b)
		go func() { _ = client.Send(Binary, payload) }()
		result := make(chan error, 1)
		server.SetReadDeadline(time.Now().Add(time.Second))
		go func() {
			_, _, err := server.Read()
			result <- err
		}()
		return server, result
	}
	closed, closedResult := read()
	patient, patientResult := read()
	time.Sleep(1100 * time.Millisecond)
	if silence := patient.Silence(); silence != 0 || len(patientResult) > 0 {
		t.Fatalf("the silence is %v, and %d reads have ended", silence, len(patientResult))
	}
	closed.Abort()
	if err := <-closedResult; !errors.Is(err, ErrClosed) {
		t.Errorf("after Abort: got %v", err)
	}
	others[0].Release()
	must(t, <-patientResult)
}
