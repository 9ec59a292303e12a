package history

import "time"

// A release is a message that was given back to a Shared feed, to wait.
type release struct {
	by        *Reader
	at        moment
	until     time.Time
	confirmed bool // until then it may never have arrived
	cameEarly bool
}

// Releasing says that the program is about to give a message back, which must then
// wait for at least so long. Call the result if the server confirms that.
func (r *Reader) Releasing(id ID, wait time.Duration) (confirmed func()) {
	f, h := r.feed, r.feed.history
	defer h.report()()
	rel := &release{by: r, at: h.clock, until: time.Now().Add(wait)}
	f.releases[id] = rel
	f.released++
	return func() {
		defer h.report()()
		rel.confirmed = true
		f.checkRelease(id, rel)
	}
}

// checkWait leaves out older readers, which may have had a copy on its way.
func (r *Reader) checkWait(id ID) {
	if rel := r.feed.releases[id]; rel != nil && (rel.by == r || rel.at.before(r.began)) && time.Now().Before(rel.until) {
		rel.cameEarly = true
		r.feed.checkRelease(id, rel)
	}
}

func (f *Feed) checkRelease(id ID, rel *release) {
	if rel.confirmed && rel.cameEarly {
		f.history.breaches.add(TooSoon, "%q got message %d again", f.name, id)
	}
}
