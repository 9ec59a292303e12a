package broker

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/channel"
)

// Holders implements channel.Account. The caller holds mu.
func (e *engine) Holders(why string) string {
	if why != diskFull && why != clusterFull {
		return "" // max_size counts only the log
	}
	b := e.channel.broker
	holders := e.core.StateHolders(e.files.state.BytesBetween)
	var ours int64
	for _, ch := range b.Channels() {
		f := ch.engine.Load().files
		if f == nil {
			continue
		}
		ours += f.log.Bytes()
		if ch != e.channel {
			holders = append(holders, channel.Holder{What: fmt.Sprintf("channel %q", ch.name), Bytes: f.log.Bytes() + f.state.Bytes()})
		}
	}
	usage := b.dir.Usage(func(name string) bool {
		ch := b.Channel(name)
		return ch != nil && ch.Config().Persistent()
	})
	ours += usage.States + usage.Unconfigured + usage.Incoming + usage.SetAside + usage.Other + b.disk.ballastBytes()
	holders = append(holders,
		channel.Holder{What: "channels that are no longer configured", Bytes: usage.Unconfigured},
		channel.Holder{What: "copies from other nodes", Bytes: usage.Incoming},
		channel.Holder{What: "files that were set aside", Bytes: usage.SetAside},
		channel.Holder{What: "the cluster's streams", Bytes: usage.Other},
	)
	// Files come and go during the count, so a small difference means nothing.
	if fs, err := b.fs.GetDiskUsage(b.disk.dir); err == nil && int64(fs.UsedBytes)-ours > b.disk.reserve/2 {
		holders = append(holders, channel.Holder{What: "files outside the data folder", Bytes: int64(fs.UsedBytes) - ours})
	}
	least := max(1, b.disk.reserve/8)
	list := channel.ListHolders(holders, least)
	if claimed := b.disk.claimed.Load(); list != "" && claimed >= least {
		list += fmt.Sprintf(", and %s are kept free to rewrite checkpoints", humanize.IBytes(uint64(claimed)))
	}
	return list
}
