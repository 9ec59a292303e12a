package admin

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
)

// A Refusal says that a client lacked the right to something, or could not prove who it is.
// It stands for all that differ only in their time and port.
type Refusal struct {
	Time     time.Time `json:"time"` // of the last
	Count    int       `json:"count"`
	Name     string    `json:"name"`
	User     string    `json:"user"`
	Protocol string    `json:"protocol"`
	Address  string    `json:"address"`
	Cause    string    `json:"cause"`
	Reason   string    `json:"reason"`
}

// recently is how long a summary counts a refusal, and the status reports a pause.
const recently = 10 * time.Minute

// listRefusals lists the newest first.
func (a *api) listRefusals(c *call) (Page[Refusal], error) {
	p, err := newPager[Refusal](c)
	if err != nil {
		return Page[Refusal]{}, err
	}
	users := a.Auth.Config().Users
	for i, r := range c.channel.Refusals.All() {
		if _, known := users[r.User]; !known && r.Cause.Code == fault.Unauthenticated {
			r.User = "" // it may be a password that was typed in the wrong place
		}
		described := Refusal{r.Time, r.Count, r.Name, r.User, r.Protocol, r.Address, r.Cause.Code.Error(), r.Cause.Reason}
		if p.selects(r.Name, r.User, r.Address, described.Cause, described.Reason) {
			p.offer(r.Name, key{Rank: -r.Time.UnixNano(), ID: uint64(i)}, described)
		}
	}
	return p.page(), nil
}

func countRecentRefusals(ch *broker.Channel) (count int) {
	for _, r := range ch.Refusals.All() {
		if time.Since(r.Time) < recently {
			count++
		}
	}
	return count
}
