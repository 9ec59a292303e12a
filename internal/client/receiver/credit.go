package receiver

import "time"

const (
	// queueTime is about how long messages on their way may hold up an answer, which
	// comes behind them on the same connection.
	queueTime = 400 * time.Millisecond
	// minInFlight is what may be on its way before anything is known of the link.
	minInFlight = 32 << 10
)

// A credit bounds the bytes that are on their way to what the link has lately carried
// in one period. The period is over two round trips, so the bound grows with each
// round trip until the link is full, and then stays.
type credit struct {
	period time.Duration
	// inFlight is what has been granted and has not arrived. The server may overdraw it.
	inFlight int
	// perPeriod is a moving average of the bytes that arrive, up to the time measured.
	perPeriod int
	measured  time.Time
	arrived   int // since measured
}

func newCredit(roundTrip time.Duration, now time.Time) credit {
	return credit{period: queueTime + 2*roundTrip, perPeriod: minInFlight, measured: now}
}

func (c *credit) use(bytes int) {
	c.inFlight -= bytes
	c.arrived += bytes
}

// limit returns the most that may be in flight. It is too high by a little until grant
// has measured the latest arrivals, which spares each of those a look at the clock.
func (c *credit) limit() int { return min(max(c.perPeriod+c.arrived, minInFlight), bufferBytes) }

// available returns what could be granted while buffered bytes wait for the program.
func (c *credit) available(buffered int) int {
	return min(c.limit(), bufferBytes-buffered) - c.inFlight
}

// due reports whether enough is available to be worth a frame.
func (c *credit) due(buffered int) bool { return 4*c.available(buffered) >= c.limit() }

// grant returns the bytes to give the server now, and counts them as given.
func (c *credit) grant(buffered int, clock func() time.Time) int {
	if c.arrived > 0 {
		now := clock()
		share := float64(c.period) / float64(c.period+now.Sub(c.measured))
		c.perPeriod = int(min(float64(c.perPeriod+c.arrived)*share, bufferBytes))
		c.measured, c.arrived = now, 0
	}
	bytes := max(c.available(buffered), 0)
	c.inFlight += bytes
	return bytes
}

// checkCredit follows an arrival, or room that has come free in the buffer.
func (r *Receiver) checkCredit() {
	if r.Attached() && r.credit.due(r.bufferedBytes) {
		r.raise(Now)
	}
}
