package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// holdersReuse is how long a report is used again, as making it looks at every durable.
const holdersReuse = time.Second

// A spaceReport says what takes the space that a channel lacks. It is made ahead of
// a refusal, since the core refuses under its lock.
type spaceReport struct {
	mu     sync.Mutex // callers wait for the report under way, and then reuse it
	latest atomic.Pointer[holderTexts]
}

type holderTexts struct {
	backlogs, others string
	made             time.Time
}

// refresh makes a report, unless the last is recent.
func (h *spaceReport) refresh(core *lockedCore, f *files) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := h.latest.Load(); last != nil && time.Since(last.made) < holdersReuse {
		return
	}
	var backlogs string
	var inState []channel.SpaceUser
	finished := core.doInSlices(func(core *channel.Channel, yield channel.Yield) {
		backlogs, inState = core.SpaceUsers(f.state.BytesBetween, yield)
	})
	if finished {
		others := listOtherSpaceUsers(f.channel, inState)
		h.latest.Store(&holderTexts{backlogs, others, time.Now()})
	}
}

// text returns what a refusal adds to the given reason. It does not wait.
func (h *spaceReport) text(why string) (text string) {
	last := h.latest.Load()
	if last == nil || time.Since(last.made) > 10*holdersReuse {
		return "" // the room ran out after the command was admitted
	}
	if last.backlogs != "" {
		text += "; the durables that hold the most are " + last.backlogs
	}
	if last.others != "" && (why == diskFull || why == clusterFull) { // max_size counts only the log
		text += "; space is taken by " + last.others
	}
	return text
}

// listOtherSpaceUsers describes what else than a channel's backlogs takes the disk.
func listOtherSpaceUsers(own *Channel, users []channel.SpaceUser) string {
	b := own.broker
	var ours int64
	for _, ch := range b.Channels() {
		log, state := ch.engine.Load().storage.diskBytes()
		ours += log
		if ch != own {
			users = append(users, channel.SpaceUser{What: fmt.Sprintf("channel %q", ch.name), Bytes: log + state})
		}
	}
	usage := b.dir.Usage(func(name string) bool {
		ch := b.Channel(name)
		return ch != nil && ch.Config().Persistent()
	})
	ours += usage.States + usage.Unconfigured + usage.Incoming + usage.SetAside + usage.Other + b.disk.ballastBytes()
	users = append(users,
		channel.SpaceUser{What: "channels that are no longer configured", Bytes: usage.Unconfigured},
		channel.SpaceUser{What: "copies from other nodes", Bytes: usage.Incoming},
		channel.SpaceUser{What: "files that were set aside", Bytes: usage.SetAside},
		channel.SpaceUser{What: "the cluster's streams", Bytes: usage.Other},
	)
	// Files come and go during the count, so a small difference means nothing.
	if fs, err := b.fs.GetDiskUsage(b.disk.dir); err == nil && int64(fs.UsedBytes)-ours > b.disk.reserve/2 {
		users = append(users, channel.SpaceUser{What: "files outside the data folder", Bytes: int64(fs.UsedBytes) - ours})
	}
	least := max(1, b.disk.reserve/8)
	list := channel.ListSpaceUsers(users, least)
	if claimed := b.disk.claimed.Load(); list != "" && claimed >= least {
		list += fmt.Sprintf(", and %s are kept free to rewrite checkpoints", humanize.IBytes(uint64(claimed)))
	}
	return list
}
