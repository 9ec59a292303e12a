package server

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/ops/config"
)

func needsRestart(old, next *settings) error {
	var changed []string
	note := func(key string, differs bool) {
		if differs {
			changed = append(changed, key)
		}
	}
	note("listen", old.Listen != next.Listen)
	note("mqtt.listen", old.MQTT.Listen != next.MQTT.Listen)
	note("data", old.Data != next.Data)
	note("whether there is tls", (old.TLS == nil) != (next.TLS == nil))
	note("cluster, but for its peers", !sameButForPeers(old.Cluster, next.Cluster))
	note("remember_logons", old.RememberLogons != next.RememberLogons)
	note("log.format", old.Log.JSON != next.Log.JSON)
	if len(changed) > 0 {
		return fmt.Errorf("only a restart can change %s", strings.Join(changed, ", "))
	}
	return nil
}

// checkWhole refuses a file that breaks off inside a line that the old one had. What
// is left can be valid and mean something else, as 10.0.0.0/1 for 10.0.0.0/16.
func checkWhole(old, next *settings) error {
	unfinished := next.source[bytes.LastIndexByte(next.source, '\n')+1:]
	if len(bytes.TrimSpace(unfinished)) == 0 || bytes.Equal(old.source, next.source) {
		return nil
	}
	for line := range bytes.Lines(old.source) {
		if lost, begins := bytes.CutPrefix(line, unfinished); begins && len(bytes.TrimSpace(lost)) > 0 {
			return errors.New("the file seems to be cut off inside its last line; if it is whole, end it with a line break")
		}
	}
	return nil
}

// checkRestrictions refuses to drop a setting whose absence admits everyone. A file
// that was only partly written looks just like that.
func checkRestrictions(old, next *settings) error {
	if !old.Authenticates() {
		return nil
	}
	if !next.Authenticates() {
		return errors.New("the configuration has no users, oidc or client_ca, and only a restart can turn authentication off")
	}
	var dropped []string
	for key, given := range next.groupLists {
		if old.groupLists[key] && !given {
			dropped = append(dropped, key)
		}
	}
	if len(dropped) > 0 {
		slices.Sort(dropped)
		return fmt.Errorf("without %s, or access rules in their place, every user would be admitted, which only a restart can do; a reload can add groups to a list", strings.Join(dropped, ", "))
	}
	return nil
}

// groupLists says, for each key that could list who is admitted, whether it does.
type groupLists map[string]bool

func groupListsOf(c *config.Config) groupLists {
	lists := groupLists{}
	for name, ch := range c.Channels {
		// Either list may give way to rules, and rules to both lists.
		lists["channels."+name+".publish"] = ch.Rules.Publish != nil || ch.Rules.Access != nil
		lists["channels."+name+".subscribe"] = ch.Rules.Subscribe != nil || ch.Rules.Access != nil
		for durable, static := range ch.Rules.Durables {
			lists["channels."+name+".durables."+durable+".groups"] = static.Groups != nil
		}
	}
	return lists
}

// remember keeps the lists of what has been removed, so that it cannot return without them.
func (lists groupLists) remember(old groupLists) {
	for key, given := range old {
		if _, present := lists[key]; !present {
			lists[key] = given
		}
	}
}
