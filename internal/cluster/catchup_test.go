//go:build linux

package cluster_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

var catchUpMiB = flag.Int("catch-up-mib", 0, "the size of TestCatchUp's channel, which then takes 20 MB a second")

const bulkyBytes = 64 << 10

// randomText takes as much room in the stream as in a log.
var randomText = sync.OnceValue(func() []byte {
	raw := make([]byte, 3*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw) // it cannot fail
	return base64.StdEncoding.AppendEncode(nil, raw)
})

func bulky(n int, owed bool) []byte {
	from := n % (len(randomText()) / bulkyBytes) * bulkyBytes
	return fmt.Appendf(nil, `{"n":%d,"owed":%t,"text":"%s"}`, n, owed, randomText()[from:from+bulkyBytes-40])
}

// A steadyLoad publishes bulky messages. Half of them are owed to nobody, in long runs,
// so compaction goes on beside a copy.
type steadyLoad struct {
	owed    []int
	slowest time.Duration
	err     error
}

func (l *steadyLoad) run(stop, ctx context.Context, client *callsign.Client, first, bytesPerSecond int) {
	const together, run = 8, 512
	limiter := rate.NewLimiter(rate.Limit(bytesPerSecond), bytesPerSecond)
	for n := first; l.err == nil && limiter.WaitN(stop, together*bulkyBytes) == nil; {
		began := time.Now()
		for end := n + together; n < end && l.err == nil; n++ {
			owed := n/run%2 == 0
			if l.err = client.PublishAsync(ctx, bulky(n, owed)); owed {
				l.owed = append(l.owed, n)
			}
		}
		if l.err == nil {
			l.err = client.Flush(ctx)
		}
		l.slowest = max(l.slowest, time.Since(began))
	}
}

// TestCatchUp replaces a node of a busy channel. Its copy is cut twice, and then it and its
// source are each killed once.
func TestCatchUp(t *testing.T) {
	skipUnlessNamed(t)
	size, bytesPerSecond, linkBytesPerSecond := 320*mib, 4_000_000, 80_000_000
	if *catchUpMiB > 0 {
		size, bytesPerSecond, linkBytesPerSecond = *catchUpMiB*mib, 20_000_000, 0
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute+time.Duration(size/(8*mib))*time.Second)
	defer cancel()
	const config = "channels: {channel: {retain: {size: 64MiB}}}\n"
	c := startNodes(t, 3, config)
	owner := c.owner(c.all[0], nil)
	late := c.others(owner)[0]
	owner.Client("sub", "--name", "desk", "--durable", "d", "--match", `{"owed":true}`, "--count", "0").Output(t)
	var load steadyLoad
	began := time.Now()
	client := c.connect("loader", owner.URL("channel"), c.others(owner)[1].URL("channel"))
	for n := range size / bulkyBytes {
		testkit.Must(t, client.PublishAsync(ctx, bulky(n, true)))
		load.owed = append(load.owed, n)
	}
	testkit.Must(t, client.Flush(ctx))
	t.Logf("the channel was filled in %v", time.Since(began).Round(time.Millisecond))

	late.Kill()
	testkit.Must(t, os.RemoveAll(late.Data))
	for _, link := range late.links {
		link.Throttle(linkBytesPerSecond)
	}
	loading, stopLoad := context.WithCancel(ctx)
	var loader sync.WaitGroup
	defer loader.Wait()
	defer stopLoad()
	loader.Go(func() { load.run(loading, ctx, client, size/bulkyBytes, bytesPerSecond) })

	began = time.Now()
	late.Launch()
	await := func(what string, done func() bool) {
		for !done() {
			if time.Sleep(10 * time.Millisecond); ctx.Err() != nil || !late.Running() {
				t.Fatalf("gave up waiting until %s", what)
			}
		}
		t.Logf("after %v %s", time.Since(began).Round(time.Millisecond), what)
	}
	var earlierLog string
	cut := func() {
		for _, link := range late.links {
			link.Cut()
		}
	}
	breaks := []func(){cut, cut, func() {
		late.Kill()
		earlierLog = late.Stderr()
		late.Launch()
	}, func() {
		name := regexp.MustCompile(`copying the channel.* from=(\w+)`).FindStringSubmatch(earlierLog)[1]
		source := c.all[slices.IndexFunc(c.all, func(n *node) bool { return n.name == name })]
		source.Kill()
		source.Launch()
	}}
	for i, breakCopy := range breaks {
		await(fmt.Sprintf("%d sixths had come", i+1), func() bool {
			resumed := strings.Count(earlierLog+late.Stderr(), "resuming the copy")
			return resumed >= i && bytesUnder(filepath.Join(late.Data, "channels", "channel@incoming")) > int64((i+1)*size/6)
		})
		await("the status and the metrics told of it", func() bool {
			moves, shown := late.view().Channels["channel"].Moves, late.gauges()
			return len(moves) == 1 && moves[0].To == late.name && moves[0].From == "" &&
				underWay(float64(moves[0].DoneBytes), float64(moves[0].TotalBytes), i, size) &&
				underWay(shown[ofChannel("copy_done_bytes")], shown[ofChannel("copy_total_bytes")], i, size)
		})
		breakCopy()
	}
	await("the node was ready", func() bool { return slowly(late.Ready()) })
	stopLoad()
	loader.Wait()
	testkit.Must(t, load.err)
	late.awaitGauges(gauges{ofChannel("holder"): 1, ofChannel("lag_batches"): 0})
	if total, shown := late.gauges()[ofChannel("copy_total_bytes")]; shown {
		t.Errorf("the metrics of a node that is ready still have a copy of %v bytes", total)
	}
	t.Logf("%d MiB are owed; the slowest publish took %v", len(load.owed)*bulkyBytes/mib, load.slowest)

	log := earlierLog + late.Stderr()
	resumed := regexp.MustCompile(`resuming the copy.* arrived=(\d+)`).FindAllStringSubmatch(log, -1)
	if starts := strings.Count(log, "copying the channel"); starts != 1 || len(resumed) < len(breaks) {
		t.Fatalf("the copy started %d times, and resumed %d times", starts, len(resumed))
	}
	if arrived, _ := strconv.Atoi(resumed[len(resumed)-1][1]); arrived < size/2 {
		t.Errorf("the copy last resumed from %d bytes", arrived)
	}
	mustHoldAlone(ctx, c, late, config, load.owed)
}

// underWay reports whether a copy's figures are those of a channel of at least size bytes, of which
// more than some sixths have come, but not all.
func underWay(done, total float64, sixths, size int) bool {
	return done > float64(sixths*size/6) && done < total && total >= float64(size)
}

// mustHoldAlone ends the cluster, and drains the durable from one node's copy.
func mustHoldAlone(ctx context.Context, c *nodes, n *node, config string, owed []int) {
	c.awaitCaughtUp(n)
	for _, n := range c.all {
		n.Kill()
	}
	testkit.Must(c.t, os.RemoveAll(filepath.Join(n.Data, "cluster")))
	n.Configure(config)
	n.Start()
	sub, err := c.connect("desk", n.URL("channel")).Subscribe(ctx, callsign.Durable("d"), callsign.Match(`{"owed":true}`))
	testkit.Must(c.t, err)
	for m, err := range sub.Messages(ctx) {
		testkit.Must(c.t, err)
		if !bytes.Equal(m.Body, bulky(owed[0], true)) {
			c.t.Fatalf("got %.60s, want message %d", m.Body, owed[0])
		}
		if owed = owed[1:]; len(owed) == 0 {
			return
		}
	}
}

// awaitCaughtUp returns once a node's log has all that has been acknowledged. A lag of zero
// may come from beats that left before that, so it must last.
func (c *nodes) awaitCaughtUp(n *node) {
	lagged := time.Now()
	n.Await("it had caught up", func() bool {
		if lag, known := n.view().Channels["channel"].Lag[n.name]; !known || lag > 0 {
			lagged = time.Now()
		}
		return slowly(time.Since(lagged) > time.Second)
	})
}
