package channel

import "github.com/callsign-mq/callsign/internal/base/message"

// A Log gives a persistent channel its stored messages back. Only Head is called under the lock.
type Log interface {
	// Read yields the messages at the wanted positions that the log has.
	Read(want message.Ranges, visit func(message.Chunk) bool) error
	// Head returns the position after the last message that can be read.
	Head() message.Position
	// AwaitCommit returns once all that the channel has accepted can be read.
	AwaitCommit()
	// AwaitCompaction returns once no compaction is under way that began before the call.
	AwaitCompaction()
}

// A Job is work that no command asks for, and that cannot wait for a Tick. The driver does
// each on one goroutine, when Env.Wake tells it to.
type Job uint8

// The jobs.
const (
	JobReadKeys       Job = iota // call ReadKeys until it reports false
	JobReleaseDelayed            // call ReadDue and StoreDue, and again at the time that they give
	JobTick                      // call Tick at the usual rate again: see Idle
	Jobs                         // how many there are
)

func (c *Channel) wakeDriver(job Job) {
	if c.env.Wake != nil {
		c.env.Wake(job)
	}
}
