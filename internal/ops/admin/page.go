package admin

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// How many entries a page has, unless asked, and at most.
const (
	DefaultLimit = 100
	MaxLimit     = 10_000
)

// A Query picks part of a list. A list ignores the fields that it has no use for.
type Query struct {
	Search    string // text that an entry must contain, in either case; space around it is ignored
	Name      string // an entry's exact name
	Client    string // the name that a durable belongs to
	Connected bool   // only names that are connected
	Envelope  bool   // messages are in the envelope form
	Sort      Order
	After     string // the Next of the page before
	Limit     int
}

func (q Query) encode() string {
	values := url.Values{}
	for key, value := range map[string]string{"search": q.Search, "name": q.Name, "client": q.Client, "sort": string(q.Sort), "after": q.After} {
		if value != "" {
			values.Set(key, value)
		}
	}
	if q.Connected {
		values.Set("connected", "true")
	}
	if q.Envelope {
		values.Set("envelope", "true")
	}
	if q.Limit > 0 {
		values.Set("limit", strconv.Itoa(q.Limit))
	}
	return "?" + values.Encode()
}

func (c *call) query() (Query, error) {
	values, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return Query{}, fault.New(fault.BadRequest, "cannot read the query: %v", err)
	}
	q := Query{
		Search: strings.ToLower(strings.TrimSpace(values.Get("search"))), Name: values.Get("name"), Client: values.Get("client"),
		Sort: Order(values.Get("sort")), After: values.Get("after"), Limit: DefaultLimit,
	}
	for name, flag := range map[string]*bool{"connected": &q.Connected, "envelope": &q.Envelope} {
		if *flag, err = strconv.ParseBool(cmp.Or(values.Get(name), "false")); err != nil {
			return q, fault.New(fault.BadRequest, "%s must be true or false, not %.40q", name, values.Get(name))
		}
	}
	if text := values.Get("limit"); text != "" {
		q.Limit, err = strconv.Atoi(text)
		if err != nil || q.Limit < 1 || q.Limit > MaxLimit {
			return q, fault.New(fault.BadRequest, "limit must be a number from 1 to %d, not %.40q", MaxLimit, text)
		}
	}
	return q, nil
}

// selects reports whether an entry has the name asked for, and what is searched
// for in that or in one of its other texts.
func (q *Query) selects(name string, others ...string) bool {
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), q.Search) }
	return (q.Name == "" || q.Name == name) && (q.Search == "" || has(name) || slices.ContainsFunc(others, has))
}

// A key is an entry's place in its list. A page starts after a key, not after a
// count, so entries that come and go between pages shift no others.
type key struct {
	Exact bool   `json:"e,omitempty"` // its name is the very text searched for, so it comes first
	Rank  int64  `json:"r,omitempty"`
	Name  string `json:"n,omitempty"`
	ID    uint64 `json:"i,omitempty"`
}

func (k key) compare(other key) int {
	switch {
	case k.Exact && !other.Exact:
		return -1
	case other.Exact && !k.Exact:
		return 1
	}
	return cmp.Or(cmp.Compare(k.Rank, other.Rank), strings.Compare(k.Name, other.Name), cmp.Compare(k.ID, other.ID))
}

func (k key) String() string {
	text, _ := json.Marshal(k) // numbers and a string cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

var errBadAfter = fault.New(fault.BadRequest, "after must be the next of an earlier page")

func (q Query) after() (k key, err error) {
	if q.After == "" {
		return k, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(q.After)
	if err != nil || json.Unmarshal(text, &k) != nil {
		return k, errBadAfter
	}
	return k, nil
}

// A pager finds a page among entries that are offered in any order, perhaps
// twice. Its memory follows the page's size, not the list's.
type pager[T any] struct {
	Query
	start   key
	offered int
	before  int // of those, how many are on earlier pages
	best    []keyed[T]
	full    bool // best starts with the page and one entry more, in order
}

type keyed[T any] struct {
	key
	entry T
}

func newPager[T any](c *call) (*pager[T], error) {
	q, err := c.query()
	if err != nil {
		return nil, err
	}
	start, err := q.after()
	return &pager[T]{Query: q, start: start}, err
}

// offer takes an entry that the query selects, with its name and its place in the list's order.
func (p *pager[T]) offer(name string, k key, entry T) {
	k.Exact = p.Search != "" && strings.EqualFold(strings.TrimSpace(name), p.Search)
	p.offered++
	if p.After != "" && k.compare(p.start) <= 0 {
		p.before++
		return
	}
	if p.full && k.compare(p.best[p.Limit].key) >= 0 {
		return
	}
	p.best = append(p.best, keyed[T]{k, entry})
	if len(p.best) > 2*p.Limit {
		p.trim()
	}
}

func (p *pager[T]) trim() {
	slices.SortFunc(p.best, func(a, b keyed[T]) int { return a.compare(b.key) })
	p.best = slices.CompactFunc(p.best, func(a, b keyed[T]) bool { return a.key == b.key })
	p.full = len(p.best) > p.Limit
	if p.full {
		p.best = p.best[:p.Limit+1]
	}
}

func (p *pager[T]) page() Page[T] {
	p.trim()
	page := Page[T]{Items: make([]T, min(p.Limit, len(p.best))), Total: &p.offered, Before: &p.before}
	for i := range page.Items {
		page.Items[i] = p.best[i].entry
	}
	if p.full {
		page.Next = p.best[p.Limit-1].String()
	}
	return page
}

// convert returns a list of the same length, which is never nil and so never null.
func convert[A, B any](from []A, each func(A) B) []B {
	to := make([]B, len(from))
	for i, entry := range from {
		to[i] = each(entry)
	}
	return to
}
