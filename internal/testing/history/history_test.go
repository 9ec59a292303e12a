package history

import (
	"bytes"
	"errors"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// A story is a history with one publisher and a standard durable of everything.
type story struct {
	*History
	desk  *Process
	all   *Feed
	audit *Reader
}

func newStory() story {
	s := story{History: New()}
	s.desk = s.Process("desk")
	s.desk.Logon()()
	s.all = s.feed(Standard, "")
	s.audit = s.all.Reader()
	s.Calm()
	s.store("first", 1)
	return s
}

func (s story) feed(kind Kind, key string) *Feed {
	f := s.Feed("feed", kind, key)
	f.Created()
	return f
}

// store has a message sent, acknowledged and audited.
func (s story) store(key string, at message.Position) Message {
	m := s.desk.Next(key, 20)
	s.Stored(m.ID)
	s.audit.Delivered(m.Body, at)
	return m
}

var stories = []struct {
	name   string
	broken Rule // empty if the history is sound
	tell   func(story)
}{
	{"acknowledged and never delivered", Lost, func(s story) { s.Stored(s.desk.Next("a", 0).ID) }},
	{"unanswered and never delivered", "", func(s story) { s.desk.Next("a", 0) }},
	{"unanswered and delivered", "", func(s story) { s.audit.Delivered(s.desk.Next("a", 0).Body, 2) }},
	{"unanswered and delivered to only one durable", Lost, func(s story) {
		s.feed(Shared, "")
		s.audit.Delivered(s.desk.Next("a", 0).Body, 2)
	}},
	{"not delivered to a durable that selects others", "", func(s story) { s.feed(Standard, "b"); s.store("a", 2) }},
	{"delivered to a durable that selects others", Altered, func(s story) {
		s.feed(Standard, "b").Reader().Delivered(s.store("a", 2).Body, 2)
	}},
	{"a position is given out again", Lost, func(s story) { s.store("a", 2); s.store("a", 2) }},
	{"delivered again", "", func(s story) { s.audit.Delivered(s.store("a", 2).Body, 2) }},
	{"delivered from two positions", StoredTwice, func(s story) { s.audit.Delivered(s.store("a", 2).Body, 3) }},
	{"refused and delivered", Refused, func(s story) {
		m := s.desk.Next("a", 0)
		s.Refused(m.ID)
		s.audit.Delivered(m.Body, 2)
	}},
	{"delivered and then refused", Refused, func(s story) { s.Refused(s.store("a", 2).ID) }},
	{"a changed byte", Altered, func(s story) {
		s.audit.Delivered(bytes.Replace(s.store("a", 2).Body, []byte("."), []byte("/"), 1), 2)
	}},
	{"a message from nowhere", Altered, func(s story) { s.audit.Delivered([]byte(`{"id":9}`), 2) }},
	{"a publisher's messages change places", OutOfOrder, func(s story) {
		a, b := s.desk.Next("a", 0), s.desk.Next("a", 0)
		s.audit.Delivered(b.Body, 2)
		s.audit.Delivered(a.Body, 3)
	}},
	{"an unordered message comes late", "", func(s story) {
		a, b := s.desk.Next("a", 0), s.desk.Next("a", 0)
		s.Unordered(a.ID)
		s.audit.Delivered(b.Body, 2)
		s.audit.Delivered(a.Body, 3)
	}},
	{"a standard durable goes back for a message", OutOfOrder, func(s story) {
		r := s.feed(Standard, "").Reader()
		a, b := s.store("a", 2), s.store("a", 3)
		r.Delivered(b.Body, 3)
		r.Delivered(a.Body, 2)
	}},
	{"a message from before a takeover is stored after it", "", func(s story) {
		m := s.desk.Next("a", 0)
		s.Process("desk").Logon()()
		s.audit.Delivered(m.Body, 2)
	}},
	{"a displaced process has a message stored", TwoHolders, func(s story) { s.Process("desk").Logon()(); s.store("a", 2) }},
	{"a displaced process is let in", TwoHolders, func(s story) { s.Process("desk").Logon()(); s.desk.Logon()() }},
	{"a welcome crosses a takeover", "", func(s story) {
		welcomed := s.desk.Logon()
		s.Process("desk").Logon()()
		welcomed()
	}},
	{"a confirmed message comes to the next reader", AckUndone, func(s story) {
		m := s.store("a", 2)
		s.audit.Confirmed([]ID{m.ID})
		s.all.Reader().Delivered(m.Body, 2)
	}},
	{"a confirmed message comes to the same reader", AckUndone, func(s story) {
		m := s.store("a", 2)
		s.audit.Confirmed([]ID{m.ID})
		s.audit.Delivered(m.Body, 2)
	}},
	{"a confirmed message was on its way to another member", "", func(s story) {
		f := s.feed(Shared, "")
		one, other, m := f.Reader(), f.Reader(), s.store("a", 2)
		one.Confirmed([]ID{one.Delivered(m.Body, 2)})
		other.Delivered(m.Body, 2)
	}},
	{"a replaced value is skipped", "", func(s story) {
		r := s.feed(LastValue, "").Reader()
		s.store("a", 2)
		r.Delivered(s.store("a", 3).Body, 3)
	}},
	{"the next reader gets an older value", SteppedBack, func(s story) {
		f := s.feed(LastValue, "")
		a, b := s.store("a", 2), s.store("a", 3)
		f.Reader().Delivered(b.Body, 3)
		next := f.Reader()
		next.Delivered(a.Body, 2)
		next.Delivered(b.Body, 3)
	}},
	{"the last reader lacks a value", Lost, func(s story) {
		f := s.feed(LastValue, "")
		f.Reader().Delivered(s.store("a", 2).Body, 2)
		f.Reader()
	}},
	{"a replay starts late", "", func(s story) { s.feed(Replay, "").Reader().Delivered(s.store("a", 2).Body, 2) }},
	{"a replay skips a message", Lost, func(s story) {
		r := s.feed(Replay, "a").Reader()
		r.Delivered(s.store("a", 2).Body, 2)
		s.store("a", 3)
		r.Delivered(s.store("a", 4).Body, 4)
	}},
	{"a replay repeats a message", OutOfOrder, func(s story) {
		r, m := s.feed(Replay, "").Reader(), s.store("a", 2)
		r.Delivered(m.Body, 2)
		r.Delivered(m.Body, 2)
	}},
	{"an unanswered map change is lost", "", func(s story) { c := s.Counter(); c.Holds(c.Next()); c.Next(); c.Holds(1) }},
	{"an acknowledged map change is lost", SteppedBack, func(s story) { c := s.Counter(); c.Holds(c.Next()); c.Holds(0) }},
	{"nothing is stored after the faults", Stuck, func(s story) { s.Calm(); s.desk.Next("a", 0) }},
	{"a durable cannot be created", Stuck, func(s story) { s.Feed("late", Shared, "") }},
}

func TestStories(t *testing.T) {
	rules := []Rule{Lost, StoredTwice, Refused, Altered, OutOfOrder, TwoHolders, AckUndone, SteppedBack, Stuck}
	for _, c := range stories {
		t.Run(c.name, func(t *testing.T) {
			s := newStory()
			c.tell(s)
			err := s.Check()
			for _, rule := range rules {
				if errors.Is(err, rule) != (rule == c.broken) {
					t.Fatalf("the verdict is %v, want %q and nothing else", err, c.broken)
				}
			}
		})
	}
}

func TestWhatMayStillComeIsNotBroken(t *testing.T) {
	s := newStory()
	m := s.desk.Next("a", 0)
	s.Stored(m.ID)
	if s.Broken() != nil || s.Check() == nil {
		t.Fatalf("before the delivery, Broken = %v and Check = %v", s.Broken(), s.Check())
	}
	s.audit.Delivered(m.Body, 2)
	if err := s.Check(); err != nil {
		t.Fatal(err)
	}
	if got, want := s.Totals(), (Totals{Stored: 2, Deliveries: 2}); got != want {
		t.Fatalf("Totals = %+v, want %+v", got, want)
	}
}
