package broker

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// spell lists what a subscriber would be told, but for Progress, of which only the
// last matters.
func spell(events []channel.SubscriptionEvent) (told []string) {
	for i, event := range events {
		switch e := event.(type) {
		case channel.Deliver:
			for p := range e.Positions.All() {
				told = append(told, fmt.Sprint(p, e.Deliveries, e.Number))
				e.Number += min(e.Number, 1)
			}
		case channel.Progress:
			if i == len(events)-1 {
				told = append(told, fmt.Sprint("progress", e.Position))
			}
		default:
			told = append(told, fmt.Sprintf("%T", e))
		}
	}
	return told
}

func TestFoldingAQueueChangesNothingThatIsTold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q subQueue
		var plain []channel.SubscriptionEvent
		position, number := message.Position(100), rapid.Uint64Range(0, 1).Draw(t, "eFTL")
		for range rapid.IntRange(1, 30).Draw(t, "events") {
			var event channel.SubscriptionEvent
			switch rapid.IntRange(0, 5).Draw(t, "kind") {
			case 0:
				event = channel.Progress{Position: position}
				plain = append(plain, event)
			case 1:
				event = channel.Gap{Dropped: 1}
				plain = append(plain, event)
			default:
				position += message.Position(rapid.IntRange(-3, 1).Draw(t, "step"))
				number += min(number, rapid.Uint64Range(0, 1).Draw(t, "numbers taken by others"))
				d := channel.Deliver{Deliveries: rapid.IntRange(1, 2).Draw(t, "deliveries"), Number: number}
				d.Positions = message.Ranges{{From: position, To: position + 2}}
				plain, d.Positions = append(plain, d), slices.Clone(d.Positions)
				event, position, number = d, position+2, number+min(2*number, 2)
			}
			q.push(event)
		}
		if got, want := spell(q.events), spell(plain); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestLoneMessagesForAStalledReaderTakeNoRoom(t *testing.T) {
	var q subQueue
	for p := range message.Position(10_000) {
		q.push(channel.Deliver{Positions: message.Ranges{}.AddOne(p + 1)})
		q.push(channel.Progress{Position: p + 1})
	}
	if len(q.events) > 3 {
		t.Fatalf("the queue has %d events", len(q.events))
	}
}

func TestTheMemoryLogYieldsExactlyWhatItStillHas(t *testing.T) {
	body := func(p message.Position) []byte { return bytes.Repeat([]byte{byte(p)}, int(p%7)*3000) }
	rapid.Check(t, func(t *rapid.T) {
		log, head := newMemoryLog(), message.Position(1)
		for _, count := range rapid.SliceOfN(rapid.IntRange(0, 20), 1, 5).Draw(t, "batches") {
			b := message.Batch{Chunk: message.Chunk{First: head, Count: count}}
			for ; head < b.Range().To; head++ {
				b.Messages = b.Messages.Append(body(head))
			}
			_ = log.Append(b)
		}
		below := message.Position(rapid.IntRange(1, int(head)).Draw(t, "trim"))
		log.trim(below)
		floor, _ := log.Floor()

		var asked, want, got message.Ranges
		for _, n := range rapid.SliceOf(rapid.IntRange(1, int(head)+2)).Draw(t, "positions") {
			p := message.Position(n)
			asked = asked.AddOne(p)
			if p >= floor && p < head {
				want = want.AddOne(p)
			}
		}
		_ = log.Read(asked, func(c message.Chunk) bool {
			for i, e := range c.Messages.All() {
				p := c.First + message.Position(i)
				got = got.AddOne(p)
				if i >= c.Count || !bytes.Equal(e.Body, body(p)) {
					t.Fatalf("position %d has the wrong message", p)
				}
			}
			return true
		})
		if floor > below || !slices.Equal(got, want) {
			t.Fatalf("from the floor %d: got %v, want %v", floor, got, want)
		}
	})
}
