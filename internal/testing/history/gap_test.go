package history

import (
	"errors"
	"testing"
	"time"
)

func TestNoticesAndReleases(t *testing.T) {
	one, second := Gap{Durable: 1, Total: 1, Dropped: 1}, Gap{Durable: 1, Total: 2, Dropped: 1}
	acknowledge := func(r *Reader, id ID) { r.Acknowledging(id); r.AcknowledgingGapsBefore(id) }
	// Each story starts with a lossy feed that has not been given the message at position 2.
	for _, c := range []struct {
		name   string
		broken Rule
		tell   func(story, *Feed, *Reader)
	}{
		{"dropped in silence", Unannounced, func(story, *Feed, *Reader) {}},
		{"a notice that nobody acknowledges", Unannounced, func(_ story, _ *Feed, r *Reader) { r.Gap(one) }},
		{"a notice that is acknowledged", "", func(_ story, _ *Feed, r *Reader) { r.Gap(one); r.AcknowledgingGap(one) }},
		{"a notice with only a count", "", func(_ story, _ *Feed, r *Reader) { r.Dropped(1) }},
		{"a later message acknowledges it", "", func(s story, _ *Feed, r *Reader) {
			r.Gap(one)
			acknowledge(r, r.Delivered(s.store("a", 3).Body, 3))
		}},
		{"an earlier message does not", Unannounced, func(s story, _ *Feed, r *Reader) {
			id := r.Delivered(s.store("a", 3).Body, 3)
			r.Gap(one)
			acknowledge(r, id)
		}},
		{"a notice covers too little", Unannounced, func(s story, _ *Feed, r *Reader) { s.store("a", 3); r.Gap(one); r.AcknowledgingGap(one) }},
		{"a notice is swallowed", Unannounced, func(s story, f *Feed, r *Reader) {
			s.store("a", 3)
			r.Gap(one)
			next := f.Reader()
			next.Gap(second)
			next.AcknowledgingGap(second)
		}},
		{"a confirmed notice comes again", AckUndone, func(_ story, f *Feed, r *Reader) {
			r.Gap(one)
			r.AcknowledgingGap(one)()
			f.Reader().Gap(one)
		}},
		{"a notice of more than there was", Altered, func(_ story, _ *Feed, r *Reader) {
			many := Gap{Durable: 1, Total: 9, Dropped: 9}
			r.Gap(many)
			r.AcknowledgingGap(many)
		}},
		{"a deleted durable covers what came before", "", func(_ story, _ *Feed, r *Reader) {
			r.Gap(Gap{Durable: 2, Deleted: true})
			r.AcknowledgingGap(Gap{Durable: 2, Deleted: true})
		}},
		{"and nothing after", Unannounced, func(s story, _ *Feed, r *Reader) {
			r.Gap(Gap{Durable: 2, Deleted: true})
			r.AcknowledgingGap(Gap{Durable: 2, Deleted: true})
			s.store("a", 3)
		}},
		{"a notice where nothing may be dropped", Lost, func(s story, _ *Feed, _ *Reader) { s.audit.Gap(one) }},
		{"back before its time", TooSoon, func(s story, _ *Feed, r *Reader) {
			m := s.store("a", 3)
			confirm := r.Releasing(r.Delivered(m.Body, 3), time.Hour)
			r.Delivered(m.Body, 3)
			confirm()
		}},
		{"back after a release that may not have arrived", "", func(s story, _ *Feed, r *Reader) {
			r.Gap(one)
			m := s.store("a", 3)
			r.Releasing(r.Delivered(m.Body, 3), time.Hour)
			acknowledge(r, r.Delivered(m.Body, 3))
		}},
	} {
		s := newStory()
		f := s.feed(Shared, "").Lossy()
		s.store("a", 2)
		c.tell(s, f, f.Reader())
		if err := s.Check(); c.broken == "" && err != nil || c.broken != "" && !errors.Is(err, c.broken) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.broken)
		}
	}
}

func TestARemovedEntryStaysAway(t *testing.T) {
	s := newStory()
	c := s.Counter()
	c.Holds(c.Next())
	removed := c.Removing()
	c.Holds(0)
	if s.Broken() != nil || !errors.Is(s.Check(), Stuck) {
		t.Fatalf("while the removal is under way: got %v, want %q", s.Check(), Stuck)
	}
	removed()
	c.Holds(1)
	if !errors.Is(s.Check(), AckUndone) {
		t.Errorf("got %v, want %q", s.Check(), AckUndone)
	}
}
