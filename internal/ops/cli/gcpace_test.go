package cli

import "testing"

func TestOnlyTheConnectionsShareOfTheHeapGetsLessRoom(t *testing.T) {
	for _, c := range []struct {
		connections int
		liveBytes   uint64
		want        int
	}{{100, 200_000, 100}, {20_000, 40e6, 20}, {20_000, 80e6, 60}, {20_000, 4e9, 100}, {20_000, 0, 20}} {
		if got := gcPercent(c.connections, c.liveBytes); got != c.want {
			t.Errorf("%d connections in %d bytes: GOGC is %d, want %d", c.connections, c.liveBytes, got, c.want)
		}
	}
}
