package broker

import (
	"encoding/json"

	"github.com/zeebo/xxh3"
)

// digest is equal for configurations that mean the same. JSON puts maps in order, and
// tells a list that is absent from one that is empty, and one name from two.
func (c ChannelConfig) digest() uint64 {
	matchers := map[string]string{}
	for name, static := range c.Rules.Durables {
		matchers[name] = static.Match.String()
	}
	if len(c.Rules.Durables) == 0 {
		c.Rules.Durables = nil
	}
	if len(c.Rules.StaticNames) == 0 {
		c.Rules.StaticNames = nil
	}
	text, err := json.Marshal(struct {
		ChannelConfig
		Matchers map[string]string
	}{c, matchers})
	if err != nil {
		panic("a channel's configuration has a field that JSON cannot hold: " + err.Error())
	}
	return xxh3.Hash(text)
}
