// Package channel holds every rule of names, publishing and durables, once,
// for all protocols. It has no sockets, files, goroutines or clock: a driver
// hands it commands and the time, and takes batches and events from it.
//
// A command is judged against the current state, and each change that it causes
// is written as a record and applied at once, by the code that applies the same
// record after a restart. The state therefore runs ahead of the disk. That is
// safe because of the driver's side of the bargain:
//
//   - It releases the events of an Output only once its batch is synced.
//   - If a batch cannot be synced, it throws the Channel away and loads another.
//
// Records say what happened, never why, so applying one needs neither the
// settings nor the time. Who is connected and who holds which message is not
// recorded; it is rebuilt as clients return.
package channel

import (
	"log/slog"
	"math"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A Store reads the last checkpoint.
type Store interface {
	Get(key []byte) (value []byte, found bool, err error)
	Scan(from, to []byte, visit func(key, value []byte) bool) error
}

// History answers questions about the messages that the log still has.
type History interface {
	// PositionAt returns the first position stored at or after a time.
	PositionAt(unixMicro int64) (message.Position, error)
	// Floor returns where the complete history starts, and a time after which
	// no message is missing.
	Floor() (message.Position, int64)
}

// Env is what a Channel is given to work with.
type Env struct {
	Store        Store // nil without persistence
	History      History
	Log          Log       // not used without persistence
	Wake         func(Job) // it must not block, and may be nil
	Logger       *slog.Logger
	Disconnected func(Disconnect)
	Refused      func(Refusal) // it must not block, and may be nil
	LastFreeze   func() Freeze // it must not block, and may be nil
	// Interruption says why the last run ended, in case that left clients connected.
	Interruption string
}

// An EventQueue takes one session's events from the driver.
type EventQueue interface{ Post(Event) }

// An AddressedEvent is an event on its way to a session.
type AddressedEvent struct {
	To    EventQueue
	Event Event
}

// An Output is what the driver must do next: store the batch, if its Index is not
// zero, and then post the events in order. It is valid until the next EndBatch.
type Output struct {
	Batch  message.Batch
	Events []AddressedEvent
}

// A Channel is one space of names, messages and durables. It is for one
// goroutine at a time.
type Channel struct {
	env      Env
	settings Settings
	allowed  []*regexp.Regexp   // settings.AllowDurables
	policies map[Policy]*Policy // one copy of each that durables have had
	broken   error              // a failed read of the store or the log; nothing more may leave

	// Recorded state.
	totals
	durables map[durableKey]*durable
	byID     map[DurableID]*durable
	// inOrder has the durables by id, and the deleted ones until the next checkpoint.
	// That is mostly their order in memory too, so a pass over them is quick.
	inOrder     []*durable
	owned       map[string]map[*durable]bool // each name's standard durables
	ttls        ttlTable
	topics      topicState
	sizes       sizeTable
	disconnects disconnectHistory
	// Changes since the last checkpoint, and those on their way to the store.
	unsaved, saving changes
	checkpoints     uint32      // the number of the next one, from 1
	capturing       *Checkpoint // it has been begun, and lacks some durables
	saves           atomic.Uint64
	entry           storedEntry // what has been read ahead for the work at hand

	// Where messages go.
	selective       match.Index[*backlog]
	gathered        []*matchGroup     // those that hold messages, while some are being routed
	matchAllCount   int               // backlogs that take everything
	wakeOnBatch     map[*backlog]bool // matchAll backlogs that must hear of each batch
	capped          match.Index[*durable]
	unrouted        message.Block // messages that a stored record has yet to account for
	unroutedSenders message.Senders
	routedSizes     []sizeCode // see noteValueSize

	headAtStart message.Position // an earlier run may have delivered what is below it

	// Who is connected.
	sessionsByName map[string][]*Session // by name
	online         map[string]*name      // by key
	inboxes        map[uint64]*Session
	sessions       map[*Session]bool
	private        map[*backlog]bool // backlogs of subscriptions that have no durable of their own

	// The batch that is being gathered.
	open, spare  Output
	records      *codec.Coder
	scratch      publishRecords
	sending      senderRun
	needsSync    bool // it must be synced before more events leave
	hasAcks      bool // it has acknowledgements or retry delays
	flushing     bool // it is urgent if it has any record at all
	windowOpened bool // see WindowOpened
	awake        []*backlog
	keysWanted   []*keyedDispatcher // for ReadKeys
	space        space

	unfinished func() Command // the rest of the command that Do is carrying out
	losses     lossLog

	// What happens with time.
	deadlines    deadlines
	expiryGroups map[time.Duration]*expiryGroup
	namePass     namePass
	activity     activity
	delayState

	counters Counters
	clock
}

// totals is the recorded state that belongs to no name or durable.
type totals struct {
	version     uint64 // of the checkpoint
	index       uint64 // of the last batch
	term        Term
	head        message.Position // of the next message
	bytes       uint64           // of all messages ever stored
	duplicates  uint64
	stamp       int64 // the last batch's time
	uptime      time.Duration
	generation  uint64 // of the last logon
	assigned    int    // how many assigned names exist
	lastDurable DurableID
	epochs      []epoch
	// tombstoneCount spares most channels a read of the store for each new durable.
	tombstoneCount int
	delayed        delayTotals
	sizeTotals     sizeTotals
}

// New returns an empty channel. Bring it up to date with Load and Apply, and
// then Start it.
func New(env Env) *Channel {
	return &Channel{
		env:            env,
		totals:         totals{version: checkpointVersion, head: 1},
		policies:       map[Policy]*Policy{},
		durables:       map[durableKey]*durable{},
		byID:           map[DurableID]*durable{},
		owned:          map[string]map[*durable]bool{},
		topics:         newTopicState(),
		unsaved:        newChanges(),
		wakeOnBatch:    map[*backlog]bool{},
		sessionsByName: map[string][]*Session{},
		online:         map[string]*name{},
		inboxes:        map[uint64]*Session{},
		sessions:       map[*Session]bool{},
		private:        map[*backlog]bool{},
		open:           Output{Batch: message.Batch{Chunk: message.Chunk{First: 1}}},
		records:        codec.Encoder(nil),
		space:          space{room: math.MaxInt64},

		checkpoints:  1,
		expiryGroups: map[time.Duration]*expiryGroup{},
	}
}

// Start makes the channel take commands. A log that has no epoch yet gets the
// random, non-zero one that is given.
func (c *Channel) Start(now time.Time, settings Settings, epoch message.Epoch) error {
	c.now, c.started, c.uptimeAtStart = now, now, c.uptime
	c.open.Batch.First = c.head
	c.settings.Persistence = settings.Persistence
	if err := c.CheckSettings(settings); err != nil {
		return err
	}
	if len(c.epochs) == 0 {
		c.recordSync(&epochStarted{epoch})
	}
	c.headAtStart = c.head
	for _, d := range c.sortedDurables() {
		if d.attended {
			c.recordLazy(&attended{d.id, false, c.uptimeNow()})
		}
		d.cursor, d.retry = d.sent, d.owed.Within(message.Range{To: d.sent})
		d.dispatcher.start(c)
	}
	c.Configure(settings)
	c.reportInterrupted()
	c.startPresence()
	c.startTopicSessions()
	c.wakeDriver(JobReleaseDelayed)
	c.repeat(c.sweepNames)
	c.repeat(c.sweepTTLs)
	c.repeat(c.sweepPrivateBacklogs)
	for _, g := range c.expiryGroups { // so that no subscriber gets what expired meanwhile
		c.findHorizon(g, &slicer{yield: NeverYield})
	}
	return c.broken
}

// Do carries out a command. One from a session that has ended, by a takeover
// for instance, has no effect.
//
// A command that would hold the channel for long, or needs something read, is done only
// in part. The driver then lets others have a turn, calls rest while they do, and passes on its result
// before the client's next command.
func (c *Channel) Do(s *Session, cmd Command) (rest func() Command) {
	c.noteActivity()
	if !s.ended {
		cmd.handle(c, s)
	}
	rest, c.unfinished = c.unfinished, nil
	return rest
}

// Busy reports whether an EndBatch has anything to do.
func (c *Channel) Busy() bool { return c.mustSync() || len(c.open.Events) > 0 || len(c.awake) > 0 }

// WindowOpened reports whether a subscriber has made room that messages may be waiting for. A
// driver that puts the next EndBatch off would slow it.
func (c *Channel) WindowOpened() bool { return c.windowOpened }

func (c *Channel) mustSync() bool { return c.needsSync || c.flushing && len(c.records.Buffer()) > 0 }

// OpenBytes returns the size of the batch that is being gathered.
func (c *Channel) OpenBytes() int {
	return len(c.open.Batch.Messages) + len(c.open.Batch.Senders.Runs) + len(c.records.Buffer())
}

// Flush makes the next EndBatch store records that could otherwise wait.
func (c *Channel) Flush() { c.flushing = true }

// flushAcks is Flush for an answer that confirms acknowledgements. Without any, it
// spares that answer a sync.
func (c *Channel) flushAcks() { c.flushing = c.flushing || c.hasAcks }

// EndBatch hands out the messages that subscribers have room for, and ends the batch.
// Records that nobody waits for, such as acknowledgements, stay for a later one.
func (c *Channel) EndBatch() (Output, error) {
	c.dispatch()
	output := Output{Events: c.open.Events}
	clear(c.spare.Events)
	c.open.Events, c.spare.Events = c.spare.Events[:0], output.Events
	if len(output.Events) > 0 {
		c.noteActivity()
	}
	if c.mustSync() {
		c.recordDisconnects()
		c.index++
		c.stamp = c.nextStamp()
		c.endSenderRun()
		output.Batch = c.open.Batch
		output.Batch.Senders.First = output.Batch.First
		output.Batch.Index, output.Batch.Time, output.Batch.Records = c.index, c.stamp, c.records.Buffer()
		c.open.Batch.Chunk = message.Chunk{First: c.head, Messages: c.spare.Batch.Messages[:0]}
		c.open.Batch.Senders.Runs = c.spare.Batch.Senders.Runs[:0]
		c.records = codec.Encoder(c.spare.Batch.Records[:0])
		c.spare.Batch, c.hasAcks = output.Batch, false
	}
	c.needsSync, c.flushing, c.windowOpened = false, false, false
	return output, c.broken
}

func (c *Channel) persistent() bool { return c.settings.Persistence != None }

func (c *Channel) send(s *Session, e Event) {
	c.reportRefusals(s, e)
	c.open.Events = append(c.open.Events, AddressedEvent{s.events, e})
}

func (c *Channel) fail(err error) {
	if c.broken == nil {
		c.broken = err
	}
}
