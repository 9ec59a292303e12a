// Package form reads a coordination form, in which an application states the calls
// that it will make, and holds it against a channel. The verdicts are the
// channel's own; this package adds warnings and the configuration that would lift
// a refusal.
package form

import (
	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/core/match"
	"github.com/callsign-mq/callsign/internal/ops/config"
)

// A Form is what one application will ask of one channel.
type Form struct {
	Channel       string         `json:"channel"`
	User          string         `json:"user,omitempty"`
	Groups        []string       `json:"groups,omitempty"` // of a user who comes with a token or a certificate
	Name          string         `json:"name,omitempty"`
	Publishes     bool           `json:"publishes,omitempty"`
	Topics        []string       `json:"topics,omitempty"` // to which it publishes
	ReadsMaps     []string       `json:"reads_maps,omitempty"`
	ChangesMaps   []string       `json:"changes_maps,omitempty"`
	Subscriptions []Subscription `json:"subscriptions,omitempty"`
}

// Calls returns how many calls the form has.
func (f Form) Calls() int {
	return len(f.Subscriptions) + len(f.Topics) + len(f.ReadsMaps) + len(f.ChangesMaps)
}

// A Subscription is one subscribe call.
type Subscription struct {
	Line    int             `json:"line,omitempty"` // in the form's file
	Durable string          `json:"durable,omitempty"`
	Type    api.DurableType `json:"type,omitempty"`
	Key     string          `json:"key,omitempty"`
	Match   string          `json:"match,omitempty"` // JSON text
	From    string          `json:"from,omitempty"`
}

// Whether a time or a bookmark is still in the log is not part of the agreement,
// so a form names only the kind of starting point.
var startingPoints = map[string]api.FromKind{
	"now": api.FromNow, "start": api.FromStart, "time": api.FromTime, "bookmark": api.FromBookmark,
}

func (s Subscription) call() channel.Call {
	return channel.Call{Durable: s.Durable, Type: s.Type, Key: s.Key, Matcher: s.Match, From: channel.From{Kind: startingPoints[s.From]}}
}

// Parse reads a form. The file's name serves only for messages.
func Parse(file string, data []byte) (Form, error) {
	doc, err := config.ParseYAML(file, data)
	if err != nil {
		return Form{}, err
	}
	var f Form
	root := doc.Root()
	root.Require(root.Read(config.Fields{
		"channel":      func(n config.Node) { f.Channel = n.Text() },
		"user":         optional(func(n config.Node) { f.User = n.Text() }),
		"name":         optional(func(n config.Node) { f.Name = n.Text() }),
		"publishes":    optional(func(n config.Node) { f.Publishes = n.Bool() }),
		"groups":       optional(func(n config.Node) { f.Groups = n.Texts() }),
		"topics":       optional(func(n config.Node) { f.Topics = n.Texts() }),
		"reads_maps":   optional(func(n config.Node) { f.ReadsMaps = n.Texts() }),
		"changes_maps": optional(func(n config.Node) { f.ChangesMaps = n.Texts() }),
		"subscriptions": optional(func(n config.Node) {
			for _, item := range n.Items() {
				f.Subscriptions = append(f.Subscriptions, readSubscription(item))
			}
		}),
	}), "channel")
	return f, doc.Err()
}

// optional treats a key that was left blank as absent.
func optional(read func(config.Node)) func(config.Node) {
	return func(n config.Node) {
		if !n.IsNull() {
			read(n)
		}
	}
}

func readSubscription(n config.Node) Subscription {
	s := Subscription{Line: n.Line()}
	n.Read(config.Fields{
		"durable": optional(func(n config.Node) { s.Durable = n.Text() }),
		"type":    optional(func(n config.Node) { s.Type = config.OneOf(n, api.Standard, api.Shared, api.LastValue) }),
		"key":     optional(func(n config.Node) { s.Key = n.Text() }),
		"from":    optional(func(n config.Node) { s.From = config.OneOf(n, "now", "start", "time", "bookmark") }),
		"match": func(n config.Node) {
			if m, err := match.Parse(n.MatcherJSON()); err != nil {
				n.Fail("%v", err)
			} else if m != nil {
				s.Match = m.String()
			}
		},
	})
	return s
}
