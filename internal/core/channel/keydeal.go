package channel

import (
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
)

func (d *keyedDispatcher) ready() int { return d.resumed.len() + d.fresh.len() }

// deal shares the keys that are ready among the members that have room.
func (d *keyedDispatcher) deal(c *Channel) {
	for takers := 0; d.ready() > 0 && d.dealt < maxKeysPerBatch; takers-- {
		m := d.nextMember(d.takesWork)
		if m == nil {
			return
		}
		if takers <= 0 || takers > d.line.Len() {
			takers = d.line.Len()
		}
		keys := min(m.freeWindow(), (d.ready()+takers-1)/takers, maxKeysPerBatch)
		d.dealTo(c, m, keys)
		d.dealt += keys
		d.endTurn(m)
	}
}

// dealTo gives a member the oldest messages of some keys that are ready.
func (d *keyedDispatcher) dealTo(c *Channel, m *member, keys int) {
	run := min(m.freeWindow()/keys, m.longestRun())
	first := d.scratch[:0]
	var again map[int][]message.Position // by their deliveries so far
	for range keys {
		k := d.pick()
		p := d.oldest(k)
		if p == 0 || d.hasFailed(p) { // what was reviewed has been dropped since
			d.freed = append(d.freed, k)
			continue
		}
		k.listed = false
		count := d.deliveries(p)
		if count == 0 {
			if m.serial {
				k.holder = m
			}
			first = d.takeRun(first, k, run, 0)
			continue
		}
		if again == nil {
			again = map[int][]message.Position{}
		}
		again[count] = d.takeRun(again[count], k, run, count)
	}
	for _, count := range slices.Backward(slices.Sorted(maps.Keys(again))) {
		d.giveCounted(c, m, message.RangesOf(again[count]))
	}
	if len(first) > 0 {
		d.giveCounted(c, m, message.RangesOf(first))
	}
	d.scratch = first
	if len(d.freed) > 0 {
		d.review(c)
		d.redeliver(c)
	}
}

// pick takes the next key that is ready. Those that have had messages out have the older
// ones, but however many they have, the others get a share.
func (d *keyedDispatcher) pick() *orderKey {
	const freshEvery = 4
	d.picks++
	if d.fresh.len() > 0 && (d.resumed.len() == 0 || d.picks%freshEvery == 0) {
		return d.fresh.pop()
	}
	return d.resumed.pop()
}

// takeRun puts out up to n of a key's oldest messages, which have all had a number of
// deliveries, and adds them to a list.
func (d *keyedDispatcher) takeRun(list []message.Position, k *orderKey, n, deliveries int) []message.Position {
	list = append(list, d.putOut(k))
	for range n - 1 {
		if p := d.oldest(k); p == 0 || d.deliveries(p) != deliveries || d.hasFailed(p) {
			break
		}
		list = append(list, d.putOut(k))
	}
	return list
}
