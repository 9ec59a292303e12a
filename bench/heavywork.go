//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

// The works that must not hold a bystander up. The job's Count is the first number of each title.
func bystanderWorks() []work {
	heavy := func(name string, count int, title string, run func(*trial)) work {
		return work{
			name: "beside-" + name, job: load.Job{Count: count, Limit: 3 * time.Second}, run: run, rounds: 1,
			entrants: []entrant{ours}, figures: []figure{measures("slowest", seconds, title)},
		}
	}
	distinct := func(i int) string { return fmt.Sprintf(`{"key":[%q,"only-%d"]}`, load.Key(0), i) }
	return []work{
		heavy("nothing", 1, "No other work", func(t *trial) { t.besideBystander(startCallsignWith(t, defaults), func() {}) }),
		heavy("fan-out", 5000, "Fan-out to 5,000 durables with equal matchers", fanOut(firstKey)),
		heavy("fan-out-distinct", 5000, "Fan-out to 5,000 durables with distinct matchers", fanOut(distinct)),
		heavy("expiry", 400, "Expiry in 400 durables, each owed every other one of 100,000 messages", expireScattered),
		heavy("expiry-durables", 100_000, "Expiry in 100,000 durables at once", expireInMany),
		heavy("expiry-values", million, "Expiry of 1,000,000 last values", expireValues),
		heavy("purge", million, "Purge of 1,000,000 scattered messages", purge),
		heavy("cold-map", 200, "Reads of 200 map values of 1 MB from the disk", readColdMap),
		heavy("checkpoint", million, "Checkpoints of 1,000,000 last values and 100,000 durables", largeCheckpoint),
		heavy("blocked-log", 5000, "5,000 log lines, with standard error blocked", logToBlockedPipe),
	}
}

// firstKey is a matcher for the messages of the first key. No bystander's has a key.
func firstKey(int) string { return fmt.Sprintf(`{"key":%q}`, load.Key(0)) }

// publishKeys pipelines messages round some keys.
func (s *callsignSystem) publishKeys(count, keys int) {
	job := load.Job{Count: count, Size: smallMessage, Keys: keys}
	check(must(s.Publisher(ctx, "p")).Pipeline(ctx, load.NewSource(job)))
}

// awaitBacklog waits until the durables, but for last-value ones, hold n messages in all.
func (s *callsignSystem) awaitBacklog(n int) {
	await(func() bool {
		time.Sleep(20 * time.Millisecond)
		return must(s.admin().Summary(ctx)).Backlog == n
	})
}

func (s *callsignSystem) createLastValues() {
	c := must(s.Connect(ctx, "reader"))
	check(must(c.Subscribe(ctx, lastValues...)).Close(ctx))
}

func (s *callsignSystem) lastValuesHeld() int {
	return must(s.admin().Durables(ctx, admin.Query{Name: "values"})).Items[0].Backlog
}

// expiring returns a configuration in which waiting messages expire at an age.
func expiring(ttl time.Duration) string {
	return fmt.Sprintf("channels: {channel: {templates: {default: {message_ttl: %v}, last-value: {message_ttl: %[1]v}}}}\n", ttl)
}

// shortenTTL has all that waits expire at once, on a server started with expiring(time.Hour).
func (s *callsignSystem) shortenTTL() {
	n := s.nodes[s.at]
	text := bytes.Replace(must(os.ReadFile(n.config)), []byte(expiring(time.Hour)), []byte(expiring(time.Millisecond)), 1)
	check(os.WriteFile(n.config, text, 0o600))
	check(n.cmd.Process.Signal(syscall.SIGHUP))
}

func (s *callsignSystem) stateFolder() string {
	return filepath.Join(s.nodes[s.at].data, "channels", "channel", "state")
}

// awaitCheckpoint waits until the next checkpoint has been saved.
func (s *callsignSystem) awaitCheckpoint() {
	began := time.Now()
	await(func() bool {
		time.Sleep(20 * time.Millisecond)
		return s.checkpointedSince(began)
	})
}

func (s *callsignSystem) checkpointedSince(t time.Time) bool {
	stamp, err := os.Stat(filepath.Join(s.stateFolder(), "checkpoint"))
	return err == nil && stamp.ModTime().After(t)
}

func fanOut(matcher func(i int) string) func(*trial) {
	return func(t *trial) {
		s, messages := startCallsignWith(t, defaults), t.scaled(20_000)
		s.createDurables(t.job.Count, matcher)
		t.besideBystander(s, func() { s.publishKeys(messages, 1) })
		s.awaitBacklog(t.job.Count * messages)
	}
}

func expireScattered(t *trial) {
	s, owed := startCallsignWith(t, expiring(time.Hour)), t.scaled(50_000)
	s.createDurables(t.job.Count, firstKey)
	s.publishKeys(2*owed, 2)
	s.awaitBacklog(t.job.Count * owed)
	t.besideBystander(s, func() {
		s.shortenTTL()
		s.awaitBacklog(0)
	})
}

func expireInMany(t *trial) {
	s := startCallsignWith(t, expiring(time.Hour))
	s.createDurables(t.job.Count, firstKey)
	s.publishKeys(1, 1)
	s.awaitBacklog(t.job.Count)
	t.besideBystander(s, func() {
		s.shortenTTL()
		s.awaitBacklog(0)
	})
}

func expireValues(t *trial) {
	s := startCallsignWith(t, expiring(time.Hour))
	s.createLastValues()
	s.publishKeys(t.job.Count, t.job.Count)
	checkCount("last values", s.lastValuesHeld(), t.job.Count)
	t.besideBystander(s, func() {
		s.shortenTTL()
		await(func() bool { return s.lastValuesHeld() == 0 })
	})
}

func purge(t *trial) {
	s := startCallsignWith(t, defaults)
	s.createDurables(1, firstKey)
	s.publishKeys(2*t.job.Count, 2)
	id := must(s.admin().Durables(ctx, admin.Query{})).Items[0].ID
	t.besideBystander(s, func() { checkCount("messages purged", must(s.admin().Purge(ctx, id)).Messages, t.job.Count) })
}

func readColdMap(t *trial) {
	s := startCallsignWith(t, defaults)
	m := must(s.Connect(ctx, "mapper")).Map("m")
	noise := make([]byte, 500_000)
	must(rand.Read(noise))
	value := fmt.Appendf(nil, `{"noise":"%x"}`, noise)
	inParallel(t.job.Count, func(i int) { check(m.Set(ctx, load.Key(i), value)) })
	time.Sleep(t.job.Limit) // for the last values to reach a checkpoint
	for _, path := range must(filepath.Glob(filepath.Join(s.stateFolder(), "*.sst"))) {
		table, err := os.Open(path)
		if err == nil { // else a compaction has replaced it
			check(unix.Fadvise(int(table.Fd()), 0, 0, unix.FADV_DONTNEED))
			check(table.Close())
		}
	}
	t.besideBystander(s, func() {
		inParallel(t.job.Count, func(i int) { checkCount("bytes read", len(must(m.Get(ctx, load.Key(i)))), len(value)) })
	})
}

func largeCheckpoint(t *trial) {
	s := startCallsignWith(t, defaults)
	s.createLastValues()
	s.createDurables(t.job.Count/10, firstKey)
	t.besideBystander(s, func() {
		s.publishKeys(t.job.Count, t.job.Count)
		s.awaitCheckpoint() // it may have begun before the last message
		s.awaitCheckpoint()
	})
	checkCount("last values", s.lastValuesHeld(), t.job.Count)
}

// logToBlockedPipe deletes durables, each of which the server logs.
func logToBlockedPipe(t *trial) {
	unread, stderr, err := os.Pipe()
	check(err)
	t.stderr = stderr
	s := startCallsignWith(t, defaults)
	c := must(s.Connect(ctx, "creator"))
	t.besideBystander(s, func() {
		inParallel(t.job.Count, func(i int) { check(must(c.Subscribe(ctx, callsign.Durable(load.Key(i)))).Unsubscribe(ctx)) })
	})
	runtime.KeepAlive(unread)
}
