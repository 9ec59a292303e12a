package admin

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// A Page is part of a list.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next, given as the parameter "after", asks for the rest. It is empty at the end.
	Next string `json:"next,omitempty"`
	// Total counts all that the search found, in lists that know it.
	Total *int `json:"total,omitempty"`
	// Before counts those of them that come before this page, in lists that know it.
	Before *int `json:"before,omitempty"`
}

// Status is the overview of a server, or of a cluster.
type Status struct {
	Version  string             `json:"version"`
	Started  time.Time          `json:"started"`
	Time     time.Time          `json:"time"` // by the server's clock
	Disk     Disk               `json:"disk"`
	Users    bool               `json:"users"`          // whether clients must authenticate
	Pause    Pause              `json:"pause,omitzero"` // the last, if it was within ten minutes
	Channels []Summary          `json:"channels"`
	Cluster  *clusterstate.View `json:"cluster,omitempty"`
}

// A Pause is a time in which the server's process did not run.
type Pause struct {
	End     time.Time `json:"end"`
	Seconds float64   `json:"seconds"`
}

// Disk is the file system under the data folder. It is zero if that does not say.
type Disk struct {
	TotalBytes uint64 `json:"total_bytes"`
	FreeBytes  uint64 `json:"free_bytes"`
}

// A Summary sums a channel up.
type Summary struct {
	Name        string `json:"name"`
	Persistence string `json:"persistence"`
	// Problem says why the channel does not serve. The figures are then zero.
	Problem      string    `json:"problem,omitempty"`
	Connections  int       `json:"connections"`
	Durables     int       `json:"durables"`
	Stored       uint64    `json:"stored"` // messages, ever
	Duplicates   uint64    `json:"duplicates"`
	LogBytes     int64     `json:"log_bytes"`
	MaxBytes     int64     `json:"max_bytes,omitempty"`
	Fights       int       `json:"fights"`   // names that processes are fighting over
	Refusals     int       `json:"refusals"` // different ones, in the last ten minutes
	Sessions     int       `json:"sessions"` // of MQTT, connected or not
	Retained     int       `json:"retained"`
	Delayed      int       `json:"delayed"` // messages that wait for their time
	DelayedBytes uint64    `json:"delayed_bytes"`
	NextDue      time.Time `json:"next_due,omitzero"`
	LastDelayed  uint64    `json:"last_delayed"` // the number of the last message that was delayed
	Load
	Rates Rates `json:"rates"`
}

// Load is what one durable holds, or all of a channel's.
type Load struct {
	Backlog int `json:"backlog"`
	// BacklogBytes, like a durable's DeadBytes, is rounded by up to 5 %.
	BacklogBytes  uint64  `json:"backlog_bytes"`
	OldestSeconds float64 `json:"oldest_seconds"`
	Dead          int     `json:"dead"`
	Retrying      int     `json:"retrying"` // of the backlog, those that wait for a retry
	StuckKeys     int     `json:"stuck_keys"`
}

// Rates are messages a second.
type Rates struct {
	Published    float64 `json:"published"`
	Delivered    float64 `json:"delivered"`
	Acknowledged float64 `json:"acknowledged"`
}

// A Sample is a channel at one moment.
type Sample struct {
	Time time.Time `json:"time"`
	Rates
	Backlog     int `json:"backlog"`
	Connections int `json:"connections"`
}

// A Name is a client's name, connected or not.
type Name struct {
	Name        string       `json:"name"`
	User        string       `json:"user"`
	Address     string       `json:"address"` // of its last logon
	Assigned    bool         `json:"assigned"`
	LastSeq     uint64       `json:"last_seq"`
	Duplicates  uint64       `json:"duplicates"`
	Durables    int          `json:"durables"`
	Messages    *int         `json:"messages,omitempty"` // that those hold, if the name was asked for
	Connections []Connection `json:"connections"`
	Disconnects []Disconnect `json:"disconnects"` // the last few, newest first
}

// A Connection holds a name.
type Connection struct {
	Protocol      string    `json:"protocol"`
	Address       string    `json:"address"`
	Since         time.Time `json:"since"`
	Subscriptions int       `json:"subscriptions"`
}

// A Disconnect says why a connection ended or a logon was refused.
type Disconnect struct {
	Time     time.Time `json:"time"`
	Name     string    `json:"name"`
	User     string    `json:"user"`
	Protocol string    `json:"protocol"`
	Address  string    `json:"address"`
	Cause    string    `json:"cause"`
	Reason   string    `json:"reason"`
	// Successor is the address of the process that took the name over.
	Successor string `json:"successor,omitempty"`
}

// Takeovers are the recent takeovers of one name.
type Takeovers struct {
	Name   string       `json:"name"`
	Fight  bool         `json:"fight"` // processes keep taking it from each other
	Count  int          `json:"count"`
	Hosts  []string     `json:"hosts"`
	Recent []Disconnect `json:"recent"` // the last few, newest first
}

// A Durable is a subscription that the server keeps.
type Durable struct {
	ID      uint64 `json:"id"`
	Name    string `json:"name"`
	Client  string `json:"client,omitempty"` // the name that it belongs to
	Type    string `json:"type"`
	Static  bool   `json:"static"`
	Retired bool   `json:"retired,omitempty"` // static, but no longer configured
	Session bool   `json:"session,omitempty"` // it is an MQTT session's, whose filters stand in for its matcher
	Key     string `json:"key,omitempty"`
	Matcher string `json:"matcher"`
	Load
	// OldestPosition is that of the first message in the backlog, or zero.
	OldestPosition uint64 `json:"oldest_position"`
	// LastPosition is the channel's, when these figures were read. A list leaves it out.
	LastPosition     *uint64  `json:"last_position,omitempty"`
	DeadBytes        uint64   `json:"dead_bytes"`
	LastDeadPosition uint64   `json:"last_dead_position"`
	Dropped          uint64   `json:"dropped"`
	Keys             int      `json:"keys,omitempty"`    // of a shared durable, those that are in use
	Keyless          uint64   `json:"keyless,omitempty"` // its messages without the key, since the channel started
	Members          []Member `json:"members"`
}

// Bytes is the size of all that the durable holds.
func (d Durable) Bytes() uint64 { return d.BacklogBytes + d.DeadBytes }

// A Member is a subscriber to a durable.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Holding int    `json:"holding"` // delivered and not yet acknowledged
}

// NameChange asks for something to be done to a name.
type NameChange struct {
	Name string `json:"name"`
	User string `json:"user,omitempty"` // who gets it, in a hand-over
}

// failure is the body of every reply that is not a success.
type failure struct {
	Error problem `json:"error"`
}

type problem struct {
	Code   fault.Code `json:"code"`
	Reason string     `json:"reason"`
}
