package load

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestMessagesAreNumberedJSONOfTheAskedSize(t *testing.T) {
	for _, j := range []Job{{Size: 32}, {Size: 128, Keys: 7, Fields: `"_dest":"x"`}} {
		src := NewSource(j)
		for i := range 1200 {
			body := src.Next()
			var m struct{ Key string }
			if err := json.Unmarshal(body, &m); err != nil || len(body) != j.Size || Number(body) != i || j.Keys > 0 && m.Key != Key(i%j.Keys) {
				t.Fatalf("message %d is %s (%v)", i, body, err)
			}
		}
	}
}

// A relay is a System that hands each message to its members through deliver.
type relay struct {
	deliver func(body []byte, to []*Tally)
	tallies []*Tally
	backlog [][]byte
}

func (r *relay) Publisher(context.Context, string) (Publisher, error)  { return r, nil }
func (r *relay) Durable(context.Context, string, int) (Durable, error) { return r, nil }
func (r *relay) Settle(context.Context, int) error                     { return nil }

func (r *relay) One(_ context.Context, body []byte) error {
	if r.tallies == nil {
		r.backlog = append(r.backlog, slices.Clone(body))
	} else {
		r.deliver(body, r.tallies)
	}
	return nil
}

func (r *relay) Pipeline(ctx context.Context, src *Source) (err error) {
	for err == nil && src.Take(1) > 0 {
		err = r.One(ctx, src.Next())
	}
	return err
}

func (r *relay) Start(_ context.Context, tallies []*Tally) error {
	r.tallies = tallies
	for _, body := range r.backlog {
		r.deliver(body, tallies)
	}
	return nil
}

func TestFaultyDeliveryEarnsNoResult(t *testing.T) {
	for want, mistreat := range map[string]func([]byte, []*Tally){
		"twice":         func(b []byte, to []*Tally) { Record(to[0], b); Record(to[0], b) },
		"two workers":   func(b []byte, to []*Tally) { Record(to[0], b); Record(to[1], b) },
		"in place of":   func(b []byte, to []*Tally) { Record(to[0], b[1:]) },
		"not published": func(b []byte, to []*Tally) { Record(to[0], strings.Replace(string(b), "070", "101", 1)) },
		"changed":       func(b []byte, to []*Tally) { b[len(b)-5]++; Record(to[0], b) },
		"deadline":      func([]byte, []*Tally) {},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithTimeout(t.Context(), time.Second)
			defer stop()
			_, err := Drain(ctx, &relay{deliver: func(body []byte, to []*Tally) {
				if Number(body) == 70 {
					mistreat(body, to)
				} else {
					Record(to[0], body)
				}
			}}, Job{Count: 100, Size: 64, Clients: 2})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestNumberReadsEveryDigit(t *testing.T) {
	if got := Number(`{"seq":1987654321}`); got != 987654321 {
		t.Errorf("got %d", got)
	}
}

func TestOneMemberMustGetMessagesInOrder(t *testing.T) {
	var held []byte
	_, err := Drain(t.Context(), &relay{deliver: func(body []byte, to []*Tally) {
		if Number(body) == 70 {
			held = body
			return
		}
		Record(to[0], body)
		if Number(body) == 71 {
			Record(to[0], held)
		}
	}}, Job{Count: 100, Size: 64})
	if err == nil || !strings.Contains(err.Error(), "out of order") {
		t.Errorf("got %v", err)
	}
}

func TestBacklogsAreDrainedInTurnUntilTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := Drain(t.Context(), &relay{deliver: func(body []byte, to []*Tally) {
			time.Sleep(time.Millisecond)
			Record(to[0], body)
		}}, Job{Count: 100, Size: 64, Backlogs: 9, Limit: 250 * time.Millisecond})
		if err != nil || r.Handled != 300 || r.PerSecond() != 1000 {
			t.Errorf("got %d messages at %v a second, and %v", r.Handled, r.PerSecond(), err)
		}
	})
}

// A driver that waited for the system would see one slow message.
func TestAStallCountsAgainstEveryMessageThatItHoldsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := Live(t.Context(), &relay{deliver: func(body []byte, to []*Tally) {
			if Number(body) == 100 {
				time.Sleep(600 * time.Millisecond)
			}
			Record(to[0], body)
		}}, Job{Count: 1000, Rate: 1000, Size: 64})
		if err != nil {
			t.Fatal(err)
		}
		if r.Latency(0) != 0 || r.Latency(0.5) != 100*time.Millisecond || r.Latency(1) != 600*time.Millisecond {
			t.Errorf("least %v, median %v, most %v", r.Latency(0), r.Latency(0.5), r.Latency(1))
		}
	})
}

func TestCallsStopAtTheLimitOrAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := Job{Count: 1000, Limit: 95 * time.Millisecond, Clients: 2}
		r, err := Calls(j, func(int, []byte) error { time.Sleep(10 * time.Millisecond); return nil })
		if err != nil || r.Handled != 20 || r.PerSecond() != 200 {
			t.Errorf("got %d calls at %v a second, and %v", r.Handled, r.PerSecond(), err)
		}
		if _, err := Calls(j, func(int, []byte) error { return errors.ErrUnsupported }); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	})
}
