package broker

import (
	"testing"

	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/core/match"
)

func TestConfigDigestFollowsTheMeaning(t *testing.T) {
	digest := func(change func(*channel.Settings)) uint64 {
		config := ChannelConfig{Rules: channel.DefaultSettings(channel.Persistent)}
		change(&config.Rules)
		ch := &Channel{broker: &Broker{replicated: true}}
		ch.setConfig(config)
		return ch.ConfigDigest()
	}
	matching := func(text string) func(*channel.Settings) {
		m, err := match.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		return func(s *channel.Settings) { s.Durables = map[string]channel.Static{"d": {Match: m}} }
	}
	seen := map[uint64]string{}
	for name, change := range map[string]func(*channel.Settings){
		"the defaults":        func(*channel.Settings) {},
		"nobody publishes":    func(s *channel.Settings) { s.Publish = channel.Groups{} },
		"nobody subscribes":   func(s *channel.Settings) { s.Subscribe = channel.Groups{} },
		"two groups":          func(s *channel.Settings) { s.Publish = channel.Groups{"a", "b"} },
		"a group with spaces": func(s *channel.Settings) { s.Publish = channel.Groups{"a b"} },
		"a durable":           func(s *channel.Settings) { s.Durables = map[string]channel.Static{"d": {}} },
		"a durable for none":  func(s *channel.Settings) { s.Durables = map[string]channel.Static{"d": {Groups: channel.Groups{}}} },
		"a matcher":           matching(`{"a":1}`),
		"another matcher":     matching(`{"a":2}`),
	} {
		if other, taken := seen[digest(change)]; taken {
			t.Errorf("%q has the digest of %q", name, other)
		}
		seen[digest(change)] = name
	}
	if digest(matching(`{"a":1,"b":2}`)) != digest(matching(`{"b":2, "a":1}`)) {
		t.Error("the order of a matcher's fields counts")
	}
	if seen[digest(func(s *channel.Settings) {
		s.Durables, s.StaticNames = map[string]channel.Static{}, map[string]string{}
	})] != "the defaults" {
		t.Error("no durables differ from an empty block of them")
	}
}
