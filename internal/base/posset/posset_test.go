package posset

import (
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A pair is a Set and the plain map that it must agree with.
type pair struct {
	set   Set
	naive map[message.Position]bool
}

func (p *pair) sorted() []message.Position { return slices.Sorted(maps.Keys(p.naive)) }

func (p *pair) check(t *rapid.T) {
	want := p.sorted()
	if got := slices.Collect(p.set.Within(message.Range{To: End}).All()); !slices.Equal(got, want) {
		t.Fatalf("the set has %v, want %v", got, want)
	}
	lowest, highest := End, message.Position(0)
	if len(want) > 0 {
		lowest, highest = want[0], want[len(want)-1]
	}
	if s := &p.set; s.Len() != len(want) || s.Empty() != (len(want) == 0) || s.Min() != lowest || s.Bottom() > lowest || s.Max() != highest {
		t.Fatalf("length %d, empty %t, from %d to %d; want %v", s.Len(), s.Empty(), s.Min(), s.Max(), want)
	}
}

// drawRange draws a range that starts at or near a member, where the mistakes are.
func (p *pair) drawRange(t *rapid.T, lengths ...message.Position) message.Range {
	near := rapid.SampledFrom(append(p.sorted(), 2)).Draw(t, "near")
	from := max(1, near-1+message.Position(rapid.IntRange(0, 2).Draw(t, "offset")))
	return message.Range{From: from, To: from + rapid.SampledFrom(lengths).Draw(t, "length")}
}

func TestAgreesWithNaiveSet(t *testing.T) {
	lengths := []message.Position{0, 1, 2, 17, 1000, 1 << 17, 1 << 40}
	rapid.Check(t, func(t *rapid.T) {
		p := &pair{naive: map[message.Position]bool{}}
		var clones []*pair
		start := rapid.SampledFrom([]message.Position{0, 1<<16 - 70, 1<<32 - 70}).Draw(t, "start")
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				gap := rapid.SampledFrom([]message.Position{1, 2, 700, 1 << 31}).Draw(t, "gap")
				for range rapid.SampledFrom([]int{1, 3, denseLot + 5}).Draw(t, "count") {
					next := max(start, p.set.Max()) + gap
					p.set.Append(next)
					p.naive[next] = true
				}
			},
			"add": func(t *rapid.T) {
				r := p.drawRange(t, 0, 1, 2, 100)
				p.set.Add(r)
				for q := r.From; q < r.To; q++ {
					p.naive[q] = true
				}
			},
			"remove": func(t *rapid.T) {
				r := p.drawRange(t, lengths...)
				p.set.Remove(r)
				maps.DeleteFunc(p.naive, func(q message.Position, _ bool) bool { return r.From <= q && q < r.To })
			},
			"query": func(t *rapid.T) {
				r, n := p.drawRange(t, lengths...), rapid.SampledFrom([]int{0, 1, 5, 80, math.MaxInt}).Draw(t, "n")
				within := slices.DeleteFunc(p.sorted(), func(q message.Position) bool { return q < r.From || q >= r.To })
				if got := slices.Collect(p.set.Within(r).All()); !slices.Equal(got, within) {
					t.Fatalf("Within(%v) = %v, want %v", r, got, within)
				}
				if got, want := slices.Collect(p.set.First(n, r).All()), within[:min(n, len(within))]; !slices.Equal(got, want) {
					t.Fatalf("First(%d, %v) = %v, want %v", n, r, got, want)
				}
				if p.set.Contains(r.From) != p.naive[r.From] {
					t.Fatalf("Contains(%d) = %t", r.From, !p.naive[r.From])
				}
			},
			"clone": func(*rapid.T) { clones = append(clones, &pair{p.set.Clone(), maps.Clone(p.naive)}) },
			"unite": func(t *rapid.T) {
				if len(clones) == 0 {
					t.Skip("no other set")
				}
				p.set.AddSet(&clones[0].set)
				maps.Copy(p.naive, clones[0].naive)
			},
			"recode": func(t *rapid.T) {
				out := codec.Encoder(nil)
				p.set.Code(out)
				in := codec.Decoder(out.Buffer())
				p.set = Set{}
				p.set.Code(in)
				if in.Err() != nil || len(in.Buffer()) > 0 {
					t.Fatalf("decoding: %v, with %d bytes left", in.Err(), len(in.Buffer()))
				}
			},
			"": p.check,
		})
		for _, clone := range clones {
			clone.check(t)
		}
	})
}

func TestLongSparseTailMovesToBitmap(t *testing.T) {
	var s Set
	const count, gap = 3*sparseLot + 7, 10_000
	for i := range message.Position(count) {
		s.Append(1 + i*gap)
	}
	if s.Len() != count || s.Max() != 1+(count-1)*gap || !s.Contains(1+sparseLot*gap) || len(s.tail) != 7 {
		t.Fatalf("%d positions up to %d, %d of them in the list", s.Len(), s.Max(), len(s.tail))
	}
}

func TestDecodingRefusesMalformedSets(t *testing.T) {
	for name, raw := range map[string][]byte{
		"repeated position": {0, 2, 5, 0},
		"short list":        {0, 2, 5},
		"short bitmap":      {3, 1, 2, 3, 0},
		"enormous bitmap":   {8, 0, 0, 0, 0, 0, 0, 0, 1, 0},
	} {
		in := codec.Decoder(raw)
		new(Set).Code(in)
		if in.Err() == nil {
			t.Errorf("%s: decoded", name)
		}
	}
}
