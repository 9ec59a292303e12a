package cli

import "testing"

func TestOnlyTheConnectionsShareOfTheHeapGetsLessRoom(t *testing.T) {
	for _, c := range []struct {
		connections  int
		live, recent uint64
		want         int
	}{
		{100, 200_000, 0, 100}, {20_000, 50e6, 0, 15}, {20_000, 125e6, 0, 66}, {20_000, 5e9, 0, 100},
		{20_000, 42e6, 21e6, 50}, {20_000, 42e6, 1e9, 100}, {20_000, 0, 0, 100},
	} {
		if got := gcPercent(c.connections, c.live, c.recent); got != c.want {
			t.Errorf("%+v: GOGC is %d", c, got)
		}
	}
}
