package channel

import "github.com/callsign-mq/callsign/internal/base/codec"

// A Term names one writer's unbroken run of batches. Two logs whose last batches
// have the same index and term are the same log. The high half counts up, and the
// low half is random, so that rivals never pick the same one.
type Term uint64

// Next returns a later term.
func (t Term) Next(random uint32) Term { return (t>>32+1)<<32 | Term(random) }

// Alone reports whether the term was begun outside a cluster. Any term of a
// cluster is later.
func (t Term) Alone() bool { return t>>32 == 0 }

// Term returns the term of the last batch, or of the one being gathered.
func (c *Channel) Term() Term { return c.term }

// Claim starts a term with the batch that is being gathered.
func (c *Channel) Claim(t Term) { c.recordSync(&termStarted{t}) }

type termStarted struct{ term Term }

func (*termStarted) kind() recordKind        { return kindTermStarted }
func (r *termStarted) fields(c *codec.Coder) { codec.Uint(c, &r.term) }
func (r *termStarted) apply(c *Channel)      { c.term = r.term }
