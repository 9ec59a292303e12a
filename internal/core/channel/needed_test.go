package channel

import "testing"

func TestLowestNeededIsTheStartOfTheOldestBacklog(t *testing.T) {
	r := newRig(t, defaults())
	r.publish("{}")
	equal(t, "with no subscription", r.LowestNeeded(0, NeverYield), 2)
	c := r.named("desk").subscribe(mine, 5)
	r.publish("{}", "{}", "{}")
	c.ack(2, 4)
	equal(t, "with a backlog", r.LowestNeeded(0, NeverYield), 3)
	c.ack(3)
	equal(t, "with none", r.LowestNeeded(0, NeverYield), 5)
}
