package channel

import (
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/base/topic"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A filter is a Filter over the stretch of the log for which it held. How a message is
// delivered follows from the filters at its position, so a resend is like the first.
type filter struct {
	// These never change, and a FilterTable reads them.
	Filter
	scope   string // see scope.go
	matcher *match.Matcher
	from    message.Position

	until    message.Position // zero while it holds
	retained *posset.Set      // those that it is still to be sent; nil or not empty
	group    *matchGroup
	place    int // in the group
}

func (f *Filter) fields(c *codec.Coder) {
	codec.String(c, &f.Name)
	same := f.Topic == f.Name
	codec.Bool(c, &same)
	if !same {
		codec.String(c, &f.Topic)
	} else if c.Decoding() {
		f.Topic = f.Name
	}
	codec.String(c, &f.Matcher)
	codec.Uint(c, &f.Guarantee)
	codec.Uint(c, &f.Identifier)
	codec.Bool(c, &f.NoLocal)
	codec.Bool(c, &f.KeepRetain)
	codec.String(c, &f.Durable)
	codec.String(c, &f.Type)
	codec.String(c, &f.Key)
	codec.Bool(c, &f.Temporary)
}

// codeDefinition codes the fields that never change.
func (f *filter) codeDefinition(c *codec.Coder) {
	f.fields(c)
	codec.Uint(c, &f.from)
	codec.String(c, &f.scope)
	if c.Decoding() {
		asked, refusal := f.compile()
		var err error
		if f.matcher, err = within(asked, f.scope); refusal != nil || err != nil {
			c.Fail()
		}
	}
}

func codeFilter(c *codec.Coder, f **filter) {
	if c.Decoding() {
		*f = new(filter)
	}
	(*f).codeDefinition(c)
	codec.Uint(c, &(*f).until)
	codeOptional(c, &(*f).retained, (*posset.Set).Code)
}

// compile checks a filter and returns its matcher. It needs no lock.
func (f *Filter) compile() (*match.Matcher, *fault.Error) {
	extra := parseMatcher(f.Matcher)
	switch {
	case extra.err != nil:
		return nil, extra.err
	case f.Guarantee > ExactlyOnce || f.Temporary && f.Durable == "":
		return nil, fault.New(fault.BadRequest, "the filter's options contradict each other")
	case f.Durable != "" && f.Topic == "":
		return extra.Matcher, nil
	}
	if err := topic.CheckFilter(f.Topic); err != nil {
		return nil, fault.From(err, fault.BadMatcher)
	}
	return match.All(match.Topic(f.Topic), extra.Matcher), nil
}

func (f Filter) clone() Filter {
	same := f.Topic == f.Name
	f.Name, f.Matcher, f.Durable, f.Key = strings.Clone(f.Name), strings.Clone(f.Matcher), strings.Clone(f.Durable), strings.Clone(f.Key)
	f.Type = api.DurableType(strings.Clone(string(f.Type)))
	if same {
		f.Topic = f.Name
	} else {
		f.Topic = strings.Clone(f.Topic)
	}
	return f
}

func (f *Filter) bytes() int {
	return filterBytes + len(f.Name) + len(f.Topic) + len(f.Matcher) + len(f.Durable) + len(f.Type) + len(f.Key)
}

func (f *filter) bytes() int { return f.Filter.bytes() + len(f.scope) }

// sameFilter compares two filters, of which either may be nil or a copy from the store.
func sameFilter(a, b *filter) bool {
	return a == b || a != nil && b != nil && a.from == b.from && a.Filter == b.Filter && a.scope == b.scope
}

// A filterList is in the order of the names.
type filterList []*filter

func (l filterList) search(name string) (int, bool) {
	return slices.BinarySearchFunc(l, name, func(f *filter, name string) int { return strings.Compare(f.Name, name) })
}

func (l filterList) find(name string) *filter {
	if i, found := l.search(name); found {
		return l[i]
	}
	return nil
}

// with adds f, or puts it in the place of its namesake.
func (l filterList) with(f *filter) filterList {
	i, found := l.search(f.Name)
	if found {
		l[i] = f
		return l
	}
	return slices.Insert(l, i, f)
}

func (l filterList) without(name string) filterList {
	if i, found := l.search(name); found {
		return slices.Delete(l, i, i+1)
	}
	return l
}

func (l filterList) temporary() (temporary filterList) {
	for _, f := range l {
		if f.Temporary {
			temporary = append(temporary, f)
		}
	}
	return temporary
}

// recordFilter applies a record for a filter. A restart must know of a temporary durable
// even if the session does not outlast it.
func (c *Channel) recordFilter(t *topicSession, f *filter, r record) {
	if f.Temporary {
		c.recordSync(r)
	} else {
		c.recordFor(t, r, true)
	}
}

// retireFilter takes a filter out of use. It is remembered while messages that it selected are owed.
func (c *Channel) retireFilter(t *topicSession, f *filter) {
	c.deactivate(t, f)
	if f.Durable == "" && len(t.backlog.owed.First(1, message.Range{From: f.from, To: c.head})) > 0 {
		f.until = c.head
		t.past, t.textBytes = append(t.past, f), t.textBytes+f.bytes()
	}
	f.retained, t.queued = nil, t.queued.without(f.Name)
	t.prunePast()
}

func (t *topicSession) prunePast() {
	for len(t.past) > 0 && t.past[0].until <= t.backlog.owed.Min() {
		t.textBytes -= t.past[0].bytes()
		t.past[0], t.past = nil, t.past[1:]
	}
}

// filterSet adds a filter, or replaces its namesake.
type filterSet struct {
	key    string
	filter *filter
}

func (*filterSet) kind() recordKind { return kindFilterSet }
func (r *filterSet) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	if c.Decoding() {
		r.filter = new(filter)
	}
	r.filter.codeDefinition(c)
}

func (r *filterSet) apply(c *Channel) {
	t, f := c.changeTopicSession(r.key), r.filter
	if t == nil {
		return
	}
	if f.Temporary {
		c.touchTopicSession(t)
	}
	if d := c.durables[streamKey(r.key)]; d != nil && t.lasting {
		t.backlog = &d.backlog
	}
	if f.Durable == "" && t.backlog == nil { // salvage lost the durable
		t.broken = true
		return
	}
	if old := t.filters.find(f.Name); old != nil {
		retained := old.retained
		c.retireFilter(t, old)
		if retained != nil && f.Durable == "" {
			f.retained, t.queued = retained, t.queued.with(f)
		}
	}
	t.filters = t.filters.with(f)
	t.exact = t.exact || f.Guarantee == ExactlyOnce
	c.activate(t, f)
	if t.lasting {
		c.chargeTopics(f.bytes())
	}
}

type filterRemoved struct{ key, name string }

func (*filterRemoved) kind() recordKind { return kindFilterRemoved }
func (r *filterRemoved) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.String(c, &r.name)
}

func (r *filterRemoved) apply(c *Channel) {
	t := c.changeTopicSession(r.key)
	if t == nil {
		return
	}
	if f := t.filters.find(r.name); f != nil {
		if f.Temporary {
			c.touchTopicSession(t)
		}
		c.retireFilter(t, f)
		t.filters = t.filters.without(r.name)
	}
}
