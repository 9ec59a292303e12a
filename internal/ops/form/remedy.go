package form

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// remedy returns the configuration under which a refused call would get past its
// refusal, or nothing if only the call can change.
func (c checker) remedy(s Subscription, r channel.Resolution, code fault.Code) string {
	switch {
	case code == fault.Mismatch && c.settings.Access != nil: // the mend could quote what the user may not see
	case code == fault.Forbidden:
		return c.admit("subscribe", c.settings.Subscribe)
	case code == fault.NotPersistent || code == fault.Unsupported:
		return c.channelSetting(string(channel.Persistent), "persistence")
	case code == fault.DurableRequired:
		return c.channelSetting(string(channel.None)+"  # only if nobody needs this channel's durables", "persistence")
	case code == fault.UnknownDurable && r.Phase == channel.PhaseEMS:
		return c.channelSetting(list(c.settings.AllowDurables, r.Durable), "allow_durables")
	case code == fault.UnknownDurable:
		return c.channelSetting("{}", "templates", channel.DefaultTemplate)
	case code == fault.NoTemplate:
		return c.channelSetting("{}", "templates", string(s.Type))
	case code == fault.Mismatch && r.Phase == channel.PhaseStatic:
		return c.redefine(s, r.Durable)
	}
	return ""
}

// redefine changes a static durable into what a call asks for.
func (c checker) redefine(s Subscription, name string) string {
	static := c.settings.Durables[name]
	typ := cmp.Or(s.Type, static.Type)
	fields := []string{"type: " + string(typ)}
	if key := cmp.Or(s.Key, static.Key); typ == api.LastValue && key != "" {
		fields = append(fields, "key: "+scalar(key))
	} else if typ == api.LastValue || s.Key != "" {
		return ""
	}
	if matcher := cmp.Or(s.Match, static.Match.String()); matcher != "{}" {
		fields = append(fields, "match: "+strconv.Quote(matcher))
		if strconv.CanBackquote(matcher) && !strings.Contains(matcher, "'") {
			fields[len(fields)-1] = "match: '" + matcher + "'"
		}
	}
	return c.channelSetting("{"+strings.Join(fields, ", ")+"}", "durables", name)
}

// admit lets the user do something, and gives nobody else a new right. It has nothing to
// offer under access rules, which are not the user's to see.
func (c checker) admit(verb string, groups channel.Groups) string {
	if c.settings.Access != nil || c.form.Groups != nil {
		return ""
	}
	if i := slices.IndexFunc(groups, func(group string) bool { return group != "admin" }); i >= 0 {
		return setting(list(c.id.Groups, groups[i]), "users", c.id.User, "groups")
	}
	own := c.form.Channel + "-" + verb
	return setting(list(c.id.Groups, own), "users", c.id.User, "groups") + c.channelSetting(list(groups, own), verb)
}

func (c checker) channelSetting(value string, path ...string) string {
	return setting(value, append([]string{"channels", c.form.Channel}, path...)...)
}

// setting returns YAML that has a value at a path of keys.
func setting(value string, path ...string) string {
	lines := make([]string, len(path))
	for depth, key := range path {
		lines[depth] = strings.Repeat("  ", depth) + scalar(key) + ":"
	}
	return strings.Join(lines, "\n") + " " + value + "\n"
}

func list(items []string, more string) string {
	var scalars []string
	for _, item := range append(slices.Clip(items), more) {
		scalars = append(scalars, scalar(item))
	}
	return "[" + strings.Join(scalars, ", ") + "]"
}

var plainWord = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// scalar writes text so that YAML reads it back and a terminal shows it as text.
// Go's escapes are all YAML's too.
func scalar(text string) string {
	if plainWord.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
